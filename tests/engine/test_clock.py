from datetime import UTC, datetime, timedelta

import pytest

from rota import InvalidInputError, ManualClock


@pytest.mark.parametrize("by", [timedelta(days=2_600_000), timedelta.max])
async def test_a_manual_clock_refuses_to_run_off_the_calendar(by):
    clock = ManualClock()
    before = clock.now()
    with pytest.raises(InvalidInputError, match="past the year 9000"):
        await clock.advance(by)
    assert clock.now() == before


def test_a_manual_clock_refuses_to_start_at_the_calendars_end():
    with pytest.raises(InvalidInputError, match="after the year 9000"):
        ManualClock(datetime.max.replace(tzinfo=UTC))
