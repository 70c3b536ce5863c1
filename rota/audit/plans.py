"""The third level: every recorded plan is decided again, from the state that it saw."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from rota.audit.findings import FaultFoundError, Level, UncheckedPlans
from rota.eventstore import ArchivedError
from rota.projections.events import Event, PlanProposed
from rota.projections.model.plans import Plan
from rota.projections.model.state import State
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.changes import ChangeLog, Touched
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.rules.versions import lacking
from rota.scheduler.runtime.workers import ask
from rota.scheduler.user_code import describe_error

_RECENT_COMMITS = 128
_LONGEST_QUOTE = 200


class PlanCheck:
    """`state_at` is asked only for a plan that was overtaken by very many commits."""

    def __init__(
        self,
        schedulers: Iterable[Scheduler],
        state_at: Callable[[int], Awaitable[State]],
        *,
        strict: bool,
        start: State,
        unchecked: Iterable[UncheckedPlans],
    ) -> None:
        self._schedulers = {(s.name, s.version): s for s in (BuiltinScheduler(), *schedulers)}
        self._state_at, self._strict = state_at, strict
        self._recent = OrderedDict({start.position: ChangeLog(start)})
        self._changes, self._touched = self._recent[start.position], Touched()
        self.checked = 0
        self.unchecked = {(e.scheduler, e.version, e.cause): e for e in unchecked}

    def note(self, event: Event, state: State, *, ends_commit: bool) -> None:
        self._touched.note(event)
        if not ends_commit:
            return
        self._changes, self._touched = self._changes.then(state, self._touched), Touched()
        self._recent[state.position] = self._changes
        if len(self._recent) > _RECENT_COMMITS:
            self._recent.popitem(last=False)

    async def check(self, position: int, proposed: PlanProposed) -> None:
        author = (proposed.scheduler, proposed.scheduler_version)
        if (scheduler := self._schedulers.get(author)) is None:
            self._pass_over(position, author, "the scheduler is not at hand")
            return
        try:
            request = await self._request(position, proposed)
        except ArchivedError:
            self._pass_over(position, author, "the state that it saw is in the archive")
            return
        if cause := lacking(request.state.rules):
            self._pass_over(position, author, cause)
            return
        try:
            again = await ask(scheduler, request)
        except Exception as error:
            message = f"the scheduler fails on this plan's request: {describe_error(error)}"
            raise _fault(position, "plan_differs", message) from error
        if difference := _first_difference(proposed.plan, again):
            message = f"the plan for job {proposed.job!r} comes out differently: {difference}"
            raise _fault(position, "plan_differs", message)
        self.checked += 1

    def finish(self) -> None:
        if self._strict and self.unchecked:
            first = next(iter(self.unchecked.values()))
            message = (
                f"the plan by version {first.version!r} of the scheduler {first.scheduler!r} "
                f"cannot be checked: {first.cause}"
            )
            raise _fault(first.first_position, "plan_not_checked", message)

    def _pass_over(self, position: int, author: tuple[str, str], cause: str) -> None:
        known = self.unchecked.get((*author, cause)) or UncheckedPlans(*author, 0, position, cause)
        self.unchecked[*author, cause] = replace(known, count=known.count + 1)

    async def _request(self, position: int, proposed: PlanProposed) -> PlanRequest:
        seen = proposed.plan.position
        if not 0 <= seen < position:
            raise _fault(position, "plan_differs", f"the plan cannot have seen position {seen}")
        changes = self._recent.get(seen) or ChangeLog(await self._state_at(seen))
        state = changes.state
        if (evaluation := state.evaluations.get(proposed.evaluation)) is None:
            message = f"the state at {seen} has no evaluation {proposed.evaluation} to plan for"
            raise _fault(position, "plan_differs", message)
        return PlanRequest(
            state=state,
            evaluation=evaluation,
            now=proposed.decided_at,
            limit=proposed.limit,
            changes=changes,
        )


def _first_difference(recorded: Plan, again: Plan) -> str | None:
    if recorded == again:
        return None
    again = msgspec.json.decode(msgspec.json.encode(again), type=Plan)  # as the log would hold it
    for field in Plan.__struct_fields__:
        was, now = getattr(recorded, field), getattr(again, field)
        if was != now:
            if isinstance(was, tuple):
                at, (was, now) = next(
                    each for each in enumerate(zip_longest(was, now)) if each[1][0] != each[1][1]
                )
                field = f"{field}[{at}]"
            return f"{field} is recorded as {_quote(was)}, and is now {_quote(now)}"
    return None


def _quote(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def _fault(position: int, code: str, message: str) -> FaultFoundError:
    return FaultFoundError(position, Level.PLANS, code, message)
