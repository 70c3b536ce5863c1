"""The ways in which a program imports Rota's names."""

import rota
from rota.events import AllocationFailed
from rota.projections.fold import EVENT_TYPES


def test_every_event_can_be_imported_from_rota_events():
    assert rota.events.AllocationFailed is AllocationFailed
    assert [getattr(rota.events, kind.__name__) for kind in EVENT_TYPES] == list(EVENT_TYPES)
