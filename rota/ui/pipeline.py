"""The jobs that a job is tied to by dependencies, in stages, as they stood at one point."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from rota.explain.indexes import tally
from rota.explain.views import Json
from rota.explain.why.waiting import Wait, wait_of
from rota.explain.wording.words import tallied
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.state import State
from rota.ui.job_lives import JobLives, Life
from rota.ui.paging import natural

_JOBS_IN_A_STAGE, _STAGES = 7, 40
# The order in which jobs get one of their stage's places.
_STANDINGS = (
    "failed",
    "blocked",
    "stopped",
    "running",
    "let down",
    "waiting",
    "skipped",
    "succeeded",
    "archived",
)


def pipeline(lives: JobLives, state: State, job: str | None, more: int) -> Json:
    """Without a `job`, it is the newest. A job's stage is one past those that it waits for."""
    at = state.position
    if (chosen := lives.newest_dependent(at) if job is None else lives.life_at(job, at)) is None:
        return {"job": job, "stages": [], "edges": [], "total": 0}
    awaited = _tied_to(chosen, at)
    depths: dict[Life, int] = {}
    for life in _in_order(awaited):
        depths[life] = 1 + max((depths.get(each, -1) for each in awaited[life]), default=-1)
    stages: list[list[Life]] = [[] for _ in range(1 + max(depths.values()))]
    for life, depth in depths.items():
        stages[depth].append(life)
    standings = {life: _standing(state, life) for life in awaited}
    first = max(0, min(depths[chosen] - _STAGES * more // 2, len(stages) - _STAGES * more))
    shown = stages[first : first + _STAGES * more]
    keys: dict[Life, str] = {}
    columns = [_stage(state, each, chosen, standings, keys, more) for each in shown]
    edges: dict[tuple[str, str], bool] = {}
    for life, key in keys.items():
        blamed = (ending := life.ending_at(at)) and standings[life] == "let down" and ending.blamed
        for each in filter(keys.__contains__, awaited[life]):
            is_failed = bool(blamed and blamed.life is each)
            edges[keys[each], key] = edges.get((keys[each], key), False) or is_failed
    return {
        "job": chosen.job,
        "total": len(awaited),
        "summary": _tallied(list(standings.values())),
        "stages": columns,
        "earlier_stages": first,
        "later_stages": len(stages) - first - len(shown),
        "edges": [{"from": a, "to": b, "failed": failed} for (a, b), failed in edges.items()],
    }


def is_in_pipeline(lives: JobLives, job: str, at: int) -> bool:
    life = lives.life_at(job, at)
    return bool(life and (life.awaited_at(at) or life.dependents_at(at)))


def _tied_to(chosen: Life, at: int) -> dict[Life, list[Life]]:
    awaited, frontier = {chosen: chosen.awaited_at(at)}, [chosen]
    for life in frontier:  # it grows as it is walked
        for each in (*awaited[life], *life.dependents_at(at)):
            if each not in awaited:
                awaited[each] = each.awaited_at(at)
                frontier.append(each)
    return awaited


def _in_order(awaited: Mapping[Life, Sequence[Life]]) -> list[Life]:
    """A job that ended may be submitted again to wait for its own dependent, which is a cycle."""
    try:
        return list(TopologicalSorter(awaited).static_order())
    except CycleError:
        return sorted(awaited, key=lambda life: life.start)


def _standing(state: State, life: Life) -> str:
    if (ending := life.ending_at(state.position)) is not None:
        if ending.blamed is None:
            return ending.outcome.value
        return "let down" if ending.outcome is OutcomeStatus.FAILED else "skipped"
    if (job := state.jobs.get(life.job)) is None or job.life != life.start:
        return life.endings[-1].outcome.value if life.endings else "archived"
    if job.active:
        return "running"
    return "blocked" if wait_of(state, job) is Wait.BLOCKED else "waiting"


def _stage(
    state: State,
    lives: list[Life],
    chosen: Life,
    standings: Mapping[Life, str],
    keys: dict[Life, str],
    more: int,
) -> Json:
    """The jobs that get no place are drawn as one. `keys` learns what stands for each."""
    lives.sort(key=lambda e: (e is not chosen, _STANDINGS.index(standings[e]), natural(e.job)))
    room = _JOBS_IN_A_STAGE * more
    shown, rest = (lives, []) if len(lives) <= room else (lives[: room - 1], lives[room - 1 :])
    shown.sort(key=lambda life: natural(life.job))
    keys.update({life: f"{life.start} {life.job}" for life in shown})
    keys.update(dict.fromkeys(rest, f"rest {lives[-1].start}"))
    jobs = [
        {"key": keys[e], "job": e.job, "standing": standings[e], "detail": _detail(state, e)}
        for e in shown
    ]
    summary = _tallied([standings[each] for each in rest])
    return {
        "jobs": jobs,
        "rest": {"key": keys[rest[0]], "count": len(rest), "summary": summary} if rest else None,
    }


def _detail(state: State, life: Life) -> str:
    job = state.jobs.get(life.job)
    is_array = job is not None and job.life == life.start and job.id in state.arrays
    return tallied(tally(state, job)) if job and is_array else ""


def _tallied(standings: Sequence[str]) -> str:
    counts = Counter(standings)
    return tallied({word: counts[word] for word in _STANDINGS if counts[word]})
