"""One round of each fault. `failovers.py` says how to run more."""

import pytest

from tests.crashes.failovers import FAULTS, survive
from tests.postgres import replicated  # noqa: F401

pytestmark = pytest.mark.slow


async def test_nothing_acknowledged_or_shown_is_lost(replicated, tmp_path):  # noqa: F811
    run = await survive(replicated, tmp_path, len(FAULTS), seed=0)
    assert len(run.faults) == len(FAULTS)
    assert len(run.shown) > len(run.receipts) > len(FAULTS)
