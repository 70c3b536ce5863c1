import json
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
JOB = "{id: web, groups: [{name: app, tasks: [{name: main}]}]}"


def test_the_example_tells_its_story_and_keeps_its_store(rota):
    status, account, _ = rota("simulate", "--example", "--store", "demo.db")
    marks = ["out of memory", "no placement", "not enough free cpu", "Observed: replaced"]
    places = [account.index(each) for each in marks]
    assert (status, places) == (0, sorted(places))

    content = Path("demo.db").read_bytes()
    status, _, message = rota("simulate", "--example", "--store", "demo.db")
    assert (status, "not empty" in message, Path("demo.db").read_bytes()) == (2, True, content)


def test_the_preemption_example(rota):
    observed = json.loads(rota("simulate", EXAMPLES / "preemption.yaml", "--json")[1])
    runs = observed["ended"]["train"]["allocations"]
    assert observed["preempted"]["train"]["unplaced"] == {"worker": 2}
    assert [each["preemptions"] for each in runs] == [1, 2, 3] * 2
    assert (runs[-1]["status"], runs[-1]["reason"]) == ("failed", "preemption_retries_exhausted")


def test_a_file_is_found_beside_its_scenario(rota, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/web.yaml").write_text(JOB)
    steps = "steps:\r\n- add_node: {name: no}\r\n- submit: {file: web.yaml}\r\n- observe: 1.10\r\n"
    (tmp_path / "folder/s.yaml").write_text(steps, encoding="utf-8-sig", newline="")
    observed = json.loads(rota("simulate", "folder/s.yaml", "--json")[1])
    assert observed["1.10"]["web"]["running"] == {"no": 1}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("add_nod: {name: n1}", "add_node"),
        ("add_node: {name: n1, cpu: -1}", "cpu"),
        ("{pause: n1, resume: n1}", "one key"),
        ("advance: soon", "soon"),
        ("fail: web.app[7]", "no allocation 'web.app[7]'"),
        ("drain: n9", "no node 'n9'"),
        ("observe: first", "used twice"),
        ("submit: {}", "exactly one of"),
        ("submit: {hcl: 'job \"a\" { priorty = 1 }'}", "priorty"),
    ],
)
def test_a_bad_step_gets_one_message_with_its_line(rota, step, cause):
    Path("s.yaml").write_text(f"steps:\n- observe: first\n- {step}\n")
    status, output, message = rota("simulate", "s.yaml", "--json")
    assert (status, output, message.count("\n")) == (2, "", 1)
    assert message.startswith("rota: s.yaml:3:")
    assert cause in message


def test_a_users_text_cannot_reach_the_terminal_raw(rota):
    failure = '{allocations: "web.app[0]", message: "\\e[2J[red]x\\nforged"}'
    steps = f"steps:\n- add_node: {{name: n1}}\n- submit: {{job: {JOB}}}\n- fail: {failure}\n"
    Path("s.yaml").write_text(steps)
    account = rota("simulate", "s.yaml")[1]
    assert "[red]x" in account
    assert "\x1b" not in account
    assert "\nforged" not in account
