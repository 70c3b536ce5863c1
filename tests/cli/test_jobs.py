import asyncio
import json
from pathlib import Path

import pytest

from rota import Engine, History, Node

WEB = """
variable "copies" { default = 1 }
job "web" {
  group "app" {
    count = var.copies
    volume "data" { source = "data" }
    task "main" {
      driver = "docker"
      resources { cpu = 3000 }
    }
  }
}
"""


@pytest.fixture(autouse=True)
def files(rota):
    async def prepare():
        async with Engine("s.db") as engine:
            await engine.register_node(Node("n1"))

    Path("web.hcl").write_text(WEB)
    asyncio.run(prepare())


def stored():
    async def read():
        async with History("s.db") as history:
            return await history.state_at()

    return asyncio.run(read())


def test_inspect_takes_variables_and_names_what_is_not_honoured(rota):
    status, output, message = rota("inspect", "web.hcl", "--var", "copies=4", "--json")
    assert (status, json.loads(output)[0]["groups"][0]["count"]) == (0, 4)
    assert message.startswith("rota: warning: web.hcl:6")
    assert "unlimited, exponential from 30s" in rota("inspect", "web.hcl")[1]


def test_submit_places_and_says_what_waits(rota):
    status, output, _ = rota("submit", "s.db", "web.hcl", "--var", "copies=2")
    assert status == 0
    assert "web: submitted as version 0, running" in output
    assert "not enough free cpu" in output
    (again,) = json.loads(rota("submit", "s.db", "web.hcl", "--var", "copies=2", "--json")[1])
    assert (again["changed"], again["unplaced"]) == (False, {"app": 1})


def test_a_detached_submission_is_only_recorded(rota):
    rota("submit", "s.db", "web.hcl", "--detach")
    assert (stored().job("web").status, stored().allocations()) == ("pending", [])


def test_a_file_with_one_bad_job_appends_nothing(rota):
    groups = "groups: [{name: g, tasks: [{name: t}]}]"
    Path("two.yaml").write_text(
        f"- {{id: a, {groups}}}\n- {{id: b, priority_class: x, {groups}}}\n"
    )
    before = stored()
    status, _, message = rota("submit", "s.db", "two.yaml")
    assert (status, "priority class 'x'" in message, stored()) == (2, True, before)


def test_plan_gives_no_room_twice(rota):
    groups = "groups: [{name: g, tasks: [{name: t, cpu: 3000}]}]"
    Path("two.yaml").write_text(f"- {{id: a, {groups}}}\n- {{id: b, {groups}}}\n")
    previews = json.loads(rota("plan", "s.db", "two.yaml", "--json")[1])
    assert [len(each["placed"]) for each in previews] == [1, 0]


def test_submitting_to_a_mistyped_store_is_noticed(rota):
    assert "the store has no nodes" in rota("submit", "typo.db", "web.hcl")[2]


def test_plan_appends_nothing_and_creates_nothing(rota):
    before = stored()
    (preview,) = json.loads(rota("plan", "s.db", "web.hcl", "--var", "copies=2", "--json")[1])
    assert [(each["name"], each["node"]) for each in preview["placed"]] == [("web.app[0]", "n1")]
    assert (preview["unplaced"][0]["count"], stored()) == (1, before)
    assert "web would become version 0" in rota("plan", "s.db", "web.hcl")[1]
    assert (rota("plan", "typo.db", "web.hcl")[0], Path("typo.db").exists()) == (2, False)


def test_plan_says_that_a_job_would_wait(rota):
    job = "type: batch, groups: [{name: g, tasks: [{name: t}]}]"
    Path("two.yaml").write_text(f"- {{id: a, {job}}}\n- {{id: b, after: [a], {job}}}")
    said = rota("plan", "s.db", "two.yaml")[1]
    assert said.endswith("version 0\nIt would wait for another job, so nothing is placed.\n")
