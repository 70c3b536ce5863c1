"""The ways in which a program imports Rota's names."""

import subprocess
import sys

import pytest

import rota
from rota.events import AllocationFailed
from rota.projections.fold import EVENT_TYPES


def test_every_event_can_be_imported_from_rota_events():
    assert rota.events.AllocationFailed is AllocationFailed
    assert [getattr(rota.events, kind.__name__) for kind in EVENT_TYPES] == list(EVENT_TYPES)


@pytest.mark.parametrize(
    "package", [rota, rota.agent, rota.client, rota.eventstore, rota.projections, rota.scheduler]
)
def test_every_listed_name_can_be_had_and_no_other(package):
    assert all(hasattr(package, name) for name in package.__all__)
    assert set(package.__all__) <= set(dir(package))
    assert not any(hasattr(package, name) for name in ("Jbo", "a.b", "__wrapped__"))


def test_a_bare_import_still_leads_to_the_subpackages():
    code = "import rota; print(rota.eventstore.Tip().position, rota.events.JobRetired.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"0 JobRetired\n"


HEAVY = {"hcl2", "httpx", "lark", "litestar", "numpy", "psutil", "psycopg", "rich", "yaml"}


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("import rota", set()),
        ("from rota import Agent, App, Config, Job, Node; App('work.db')", set()),
        ("from rota import Engine; Engine('work.db')", {"numpy"}),  # the scheduler ranks with it
    ],
)
def test_an_import_loads_only_what_it_needs(code, needed):
    program = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert HEAVY & set(loaded) == needed
