import json
from datetime import timedelta

import pytest

from rota import Reason
from rota.explain.narrator import Narrator
from rota.explain.views import record_json, state_json
from rota.explain.wording import codes
from rota.explain.wording.sentences import WORDINGS, Context, sentence, shortfall_sentence
from rota.explain.wording.words import duration, listed
from rota.projections import Check, DeploymentReason, Misfit, Rejection, Shortfall, Trigger, events
from rota.projections.fold import EVENT_TYPES
from tests.explain.runs_at_random import run_at_random


def test_no_event_and_no_code_lacks_its_words():
    assert set(WORDINGS) == set(EVENT_TYPES)
    assert set(codes.CHECKS) == set(Check)
    assert set(codes.REASONS) == set(Reason)
    assert set(codes.TRIGGERS) == set(Trigger)
    assert set(codes.ORIGINS) == set(events.Origin)
    assert set(codes.NODE_CAUSES) == set(events.NodeCause)
    assert set(codes.DEPLOYMENT_REASONS) == set(DeploymentReason)
    assert set(codes.POLICY_SOURCES) == set(events.PolicySource)


def test_an_allocation_goes_by_its_name_if_that_is_known():
    failed = events.AllocationFailed("web", "n1", "a7", reason="oom", exit_code=137, message="{x}")
    rest = 'failed on n1 with exit code 137, as its node gave the reason "oom": "{x}".'
    assert sentence(failed) == f"a7 {rest}"
    assert sentence(failed, Context({"a7": "web.app[0]"})) == f"web.app[0] (a7) {rest}"


def test_a_verdict_on_health_shows_its_message():
    verdict = events.AllocationHealthReported("web", "n1", "a7", healthy=False, message="got 500")
    assert sentence(verdict) == 'a7 is unhealthy: "got 500".'


def test_checks():
    assert codes.misfit_clause(Misfit(Check.PORT, "80", 80, "a7")) == "port 80 is held by a7"
    assert codes.misfit_clause(Misfit(Check.PORT, "22 reserved", 22)) == "port 22 is reserved"
    rejections = (Rejection(Check.CONSTRAINT, 2, "${meta.a} = b"), Rejection(Check.CPU, 1))
    assert shortfall_sentence(Shortfall("app", 3, None, rejections)) == (
        "No node for 3 of group app: fails the constraint ${meta.a} = b (2 nodes); "
        "not enough free cpu (1 node)."
    )


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (0.25, "0.25s"), (5400, "1h30m")])
def test_durations(seconds, text):
    assert duration(timedelta(seconds=seconds)) == text


def test_lists():
    assert [listed("abcdef"[:n]) for n in (0, 1, 2, 4, 6)] == [
        "",
        "a",
        "a and b",
        "a, b, c and d",
        "a, b, c and 3 more",
    ]


async def test_views_are_plain_json_with_defaults_and_without_indexes(cluster, monkeypatch):
    await run_at_random(cluster, 4, 40, monkeypatch)
    history = cluster.engine.history
    async for record in history.records():
        view = record_json(record, await Narrator(history).sentence(record))
        assert json.loads(json.dumps(view)) == view
        assert set(view["event"]) == {"type", *record.event.__struct_fields__}
        assert "None" not in view["sentence"]
    view = state_json(cluster.state)
    assert json.loads(json.dumps(view)) == view
    assert list(view)[4:] == ["nodes", "jobs", "allocations", "evaluations"]
    assert [(each["name"], each["status"], each["ports"]) for each in view["allocations"]] == [
        (each.name, each.status, each.ports) for each in cluster.state.allocations()
    ]
    keys = {key for table in list(view)[4:] for row in view[table] for key in row}
    assert keys.isdisjoint({"live", "active", "follow_ups", "avoid", "result_digest", "notes"})
    assert not any(key.endswith("_position") for key in keys)
