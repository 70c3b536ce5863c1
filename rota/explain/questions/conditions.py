"""Finding where in a log a condition on the state holds.

Conditions are judged at the ends of commits, since no reader ever saw a state between those.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from inspect import iscoroutinefunction

from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from rota.explain.lookup.commits import end_of_commit
from rota.explain.results import Span
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.fold import fold
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader, Progress, store_of

Predicate = Callable[[State], object]

_BETWEEN_PAUSES = 64


async def bisect(
    log: LogReader, predicate: Predicate, low: int, high: int, progress: Progress | None
) -> int | None:
    _check(predicate)
    rounds, done = (high - low).bit_length() + 2, 0

    async def holds_at(position: int) -> bool:
        return _holds(predicate, await log.state_at(position))

    async def holds_once_committed(position: int) -> bool:
        nonlocal done
        if progress is not None:
            progress(done := min(done + 1, rounds), rounds)
        return await holds_at(min(high, await end_of_commit(log, position)))

    if not await holds_at(high):
        return None
    if await holds_at(low):
        return low
    snapshots = await store_of(log).snapshot_positions()
    before = await _last_false(holds_once_committed, low, high, snapshots)
    # The next commit made it true. Which of its events?
    committed = min(high, await end_of_commit(log, before + 1))
    return 1 + await _last_false(holds_at, before, committed, ())


async def scan(
    log: LogReader, predicate: Predicate, low: int, high: int, progress: Progress | None
) -> AsyncIterator[Span]:
    _check(predicate)
    state = await log.state_at(low)
    span = Span(low, state.time) if _holds(predicate, state) else None
    async for record in log.records(after=low, until=high):
        state = fold(state, record.event, record.time)
        if record.ends_commit and _holds(predicate, state) != (span is not None):
            if span is None:
                span = Span(record.position, record.time)
            else:
                yield replace(span, end=record.position, end_time=record.time)
                span = None
        if record.position % _BETWEEN_PAUSES == 0:
            if progress is not None:
                progress(record.position - low, high - low)
            await checkpoint()
    if span is not None:
        yield span


async def _last_false(
    holds: Callable[[int], Awaitable[bool]], low: int, high: int, cheap: Sequence[int]
) -> int:
    """It is false at `low` and true at `high`. The `cheap` positions are tried first."""
    while high - low > 1:
        within = [each for each in cheap if low < each < high]
        probe = within[len(within) // 2] if within else (low + high) // 2
        low, high = (low, probe) if await holds(probe) else (probe, high)
    return low


def _holds(predicate: Predicate, state: State) -> bool:
    """Nothing is true of a job, node or allocation that is not there."""
    try:
        return bool(predicate(state))
    except NotFoundError:
        return False


def is_plain_function(value: object) -> bool:
    return callable(value) and not iscoroutinefunction(value)


def _check(predicate: Predicate) -> None:
    if not is_plain_function(predicate):
        raise InvalidInputError("the condition must be a plain function of a state")
