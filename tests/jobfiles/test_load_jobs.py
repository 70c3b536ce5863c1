import re
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest

from rota.jobfiles import JobFileError, JobFileWarning, load_jobs, parse_jobs
from rota.projections.model.jobs import Group, Job, JobType, Task
from rota.projections.model.policies import Reschedule

OWN = """\
id: café
type: batch
groups:
  - name: app
    count: 2
    reschedule: {attempts: 3, delay: 1m30s}
    tasks:
      - name: main
        cpu: 500
        env: {DEBUG: no, VERSION: 1.10}
        config:
          script: |
            one
            two
"""
TASK = Task(
    "main", cpu=500, env={"DEBUG": "no", "VERSION": "1.10"}, config={"script": "one\ntwo\n"}
)
RESCHEDULE = Reschedule(attempts=3, delay=timedelta(seconds=90))
JOB = Job("café", type="batch", groups=[Group("app", count=2, reschedule=RESCHEDULE, tasks=[TASK])])
JSON = msgspec.json.format(msgspec.json.encode(JOB).decode())
HCL = 'job "web" {\n  group "g" {\n    task "t" {\n      driver = "exec"\n    }\n  }\n}\n'
API = '{"ID": "web", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec"}]}]}'


def small(name, more=""):
    return f"{{id: {name}, groups: [{{name: g, tasks: [{{name: t}}]}}]{more}}}"


@pytest.mark.parametrize("text", [OWN, JSON], ids=["yaml", "json"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_own_form_however_it_is_saved(tmp_path, text, encoding, newline):
    path = tmp_path / "job.hcl"  # the name plays no part
    path.write_text(text, encoding=encoding, newline=newline)
    assert load_jobs(path) == parse_jobs(path.read_bytes().decode()) == [JOB]
    assert load_jobs(str(path))[0].type is JobType.BATCH


def test_lists_and_several_documents():
    text = f"---\n- {small('a')}\n- {small('b')}\n---\n---\n{small('c')}\n"
    assert [job.id for job in parse_jobs(text)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "text",
    [HCL, f"# a: b\n\n{HCL}", f"/* a */{HCL}", f"locals {{}}\n{HCL}", API, f'{{"Job": {API}}}'],
)
def test_nomads_formats_are_recognised(text):
    (job,) = parse_jobs(text)
    assert (job.id, job.groups[0].tasks[0].driver) == ("web", "exec")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OWN.replace("count", "cuont"), "5:5: unknown key 'cuont'; did you mean 'count'?"),
        (OWN.replace("500", "-5"), "9:14: job 'café': groups[0].tasks[0].cpu: must be at least 0"),
        (OWN.replace("500", "lots"), "9:14: cpu: must be a whole number, not 'lots'"),
        (OWN.replace("batch", "bach"), "2:7: type: must be one of 'service', 'batch'"),
        (OWN.replace("count: 2", "count: 1000000000"), "5:12: job 'café': groups[0].count: must"),
        (JSON.replace("500", "0"), "16:18: job 'café': groups[0].tasks[0].cpu: must be at least 1"),
        (OWN + "sealed: {payload: abc}", "15:1: unknown key 'sealed'"),
        (f"- {small('a')}\n- {small('a')}", "2:3: a second job has the id 'a'"),
        (API.replace('"g",', '"g",\n"Count": -1,'), "2:10: TaskGroups[0].Count: "),
        (f"// note\n{JSON}", "1:1: invalid JSON: comments are not allowed"),
        ("hello", "1:1: must be a job in Rota's, Nomad's or Armada's form"),
        ("# nothing\n", " holds no job"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(JobFileError, match="^" + re.escape(f"jobs.yaml:{message}")):
        parse_jobs(text, source="jobs.yaml")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "cannot be read"),
        (Path.mkdir, "cannot be read"),
        (lambda path: path.write_text(OWN, encoding="utf-16"), "save it as UTF-8"),
        (lambda path: path.write_text(OWN, encoding="latin-1"), ":1: is not UTF-8"),
        (lambda path: path.write_bytes(b"#" * (8 * 2**20 + 1)), "8 MiB"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, make, cause):
    make(tmp_path / "job")
    with pytest.raises(JobFileError, match=cause):
        load_jobs(tmp_path / "job")


def test_warnings_go_to_the_callback_or_else_to_the_warnings_module():
    text = small("a", ", constraints: [{attribute: '${node.dc}'}], spreads: [{attribute: rack}]")
    notes = []
    parse_jobs(text, variables={"a": "b"}, on_warning=notes.append)
    assert [note.partition(" ")[2] for note in notes] == [
        "no node has a value for '${node.dc}'",
        "'rack' is plain text, not a target like ${meta.rack}",
        "only HCL has variables, so those given are ignored",
    ]
    with pytest.warns(JobFileWarning) as caught:
        parse_jobs(text)
    assert [(str(w.message), w.filename) for w in caught] == [(n, __file__) for n in notes[:2]]
