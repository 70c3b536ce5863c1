"""Which jobs waited for which, and how each ended, over the whole log.

The state forgets a job when it retires, and last night's pipeline is retired by the morning.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from rota.eventstore import Entry
from rota.projections.model.job_state import Dependency, OutcomeStatus
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State


@dataclass(slots=True, eq=False)
class Ending:
    """It stands `until` the job is taken up again. A root has the endings that it `led_to`."""

    life: Life
    position: int
    outcome: OutcomeStatus
    blamed: Ending | None = None
    root: Ending | None = None
    until: int | None = None
    led_to: list[Ending] = field(default_factory=list)

    def stands_at(self, at: int) -> bool:
        return self.position <= at and (self.until is None or at < self.until)


@dataclass(slots=True, eq=False)
class Life:
    """One use of a job's id. `waits` has the lives that it waited for, from each position on."""

    job: str
    start: int
    endings: list[Ending] = field(default_factory=list)
    waits: Sequence[tuple[int, list[Life]]] = ()
    dependents: dict[Life, None] = field(default_factory=dict)

    def ending_at(self, at: int) -> Ending | None:
        return next((each for each in reversed(self.endings) if each.stands_at(at)), None)

    def awaited_at(self, at: int) -> list[Life]:
        return next((lives for since, lives in reversed(self.waits) if since <= at), [])

    def dependents_at(self, at: int) -> list[Life]:
        # Only one that changed its dependencies need be asked, which keeps a fan-in linear.
        return [
            each
            for each in self.dependents
            if (each.waits[0][0] <= at if len(each.waits) == 1 else self in each.awaited_at(at))
        ]


class _Submitted(msgspec.Struct):
    life: int
    dependencies: tuple[Dependency, ...] = ()


class _Finished(msgspec.Struct):
    outcome: OutcomeStatus
    reason: str


_decode_submitted = msgspec.json.Decoder(_Submitted).decode
_decode_finished = msgspec.json.Decoder(_Finished).decode


class JobLives:
    """`roots` are the endings, oldest first, that are failures or made other jobs fail."""

    TYPES = ("JobSubmitted", "EvaluationCreated", "JobGivenUp", "JobFinished")

    def __init__(self) -> None:
        self._lives: dict[str, list[Life]] = {}
        self._blamed: dict[str, str] = {}
        self._dependents: list[tuple[int, Life]] = []
        self.roots: dict[Ending, None] = {}

    def life_at(self, job: str, at: int) -> Life | None:
        lives = self._lives.get(job, [])
        number = bisect_right(lives, at, key=lambda life: life.start)
        return lives[number - 1] if number else None

    def newest_dependent(self, at: int) -> Life | None:
        number = bisect_right(self._dependents, at, key=lambda pair: pair[0])
        return self._dependents[number - 1][1] if number else None

    def adopt(self, base: State) -> None:
        jobs = sorted(base.jobs.values(), key=lambda job: job.finished_position)
        for job in jobs:
            self._life(job.id, job.life)
        for job in jobs:
            self._submit(job.id, base.position, _Submitted(job.life, job.dependencies))
            if job.given_up and job.given_up.dependency:
                self._blamed[job.id] = job.given_up.dependency
            if job.outcome is not None:
                reason = job.given_up.reason if job.given_up else ""
                self._finish(job.id, job.finished_position, _Finished(job.outcome, reason))

    def take(self, entry: Entry) -> None:
        if entry.type not in self.TYPES:
            return
        job = entry.subjects[0].removeprefix("job:")
        if entry.type == "JobFinished":
            self._finish(job, entry.position, _decode_finished(entry.payload))
        elif entry.type == "JobGivenUp":
            self._blamed[job] = entry.subjects[-1].removeprefix("job:")
        else:
            if (last := self._last_ending(job)) is not None and last.until is None:
                last.until = entry.position
            if entry.type == "JobSubmitted":
                self._submit(job, entry.position, _decode_submitted(entry.payload))

    def _life(self, job: str, start: int) -> Life:
        lives = self._lives.setdefault(job, [])
        if (found := self.life_at(job, start)) is None or found.start != start:
            found = Life(job, start)
            lives.insert(bisect_right(lives, start, key=lambda life: life.start), found)
        return found

    def _last_ending(self, job: str) -> Ending | None:
        lives = self._lives.get(job)
        return lives[-1].endings[-1] if lives and lives[-1].endings else None

    def _submit(self, job: str, position: int, submitted: _Submitted) -> None:
        life = self._life(job, submitted.life)
        awaited = [self._life(each.job, each.life) for each in submitted.dependencies]
        if awaited != life.awaited_at(position):
            life.waits = [*life.waits, (position, awaited)]
            self._dependents += [(position, life)] if awaited else []
            for each in awaited:
                each.dependents[life] = None

    def _finish(self, job: str, position: int, finished: _Finished) -> None:
        life = self.life_at(job, position) or self._life(job, position)
        ending, culprit = Ending(life, position, finished.outcome), self._blamed.pop(job, "")
        if finished.reason == Reason.DEPENDENCY_FAILED and (blamed := self._last_ending(culprit)):
            ending.blamed, ending.root = blamed, blamed.root or blamed
        life.endings.append(ending)
        if finished.outcome is OutcomeStatus.FAILED:
            root = ending.root or ending
            self.roots.setdefault(root)
            if root is not ending:
                root.led_to.append(ending)
