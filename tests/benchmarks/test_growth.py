"""The benchmark's cases of growth, at smaller sizes, counting lines of Python and not time."""

import sys
from contextlib import contextmanager

import pytest

from benchmarks.steps import CASES, measure

COUNTED = [name for name, case in CASES.items() if case.most is not None]
SMALLER = {"lapses": 15, "crash_loop": 20, "many_drains": 10, "victims": 20}
FLAT = 1.5  # a count has no noise, so it is held closer than a time


@contextmanager
def lines_run():
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield lambda: count
    finally:
        sys.settrace(before)


@pytest.mark.slow
@pytest.mark.parametrize("name", COUNTED)
async def test_a_step_does_not_follow_the_backlog(name):
    case = CASES[name]
    size = min(case.size, SMALLER.get(name, 60))
    sizes = size, size * min(case.times, 10)
    await measure(name, sizes[1], most_steps=1)  # fills the caches that a process fills once
    small, large = [await measure(name, each, lines_run, most_steps=5) for each in sizes]
    most = FLAT if case.most <= 3 else case.most
    assert 0 < large <= most * small, case.what.format(sizes)


async def test_shared_text_is_refused_without_being_written_out():
    assert await measure("shared_text", 300) < CASES["shared_text"].limit
