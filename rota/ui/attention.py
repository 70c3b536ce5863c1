"""What needs somebody at one point: failures, work that is stuck, unwell nodes and anomalies."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial
from itertools import zip_longest
from operator import attrgetter

import anyio

from rota.eventstore import ArchivedError
from rota.explain.explainer import Explainer
from rota.explain.lookup.points import bound
from rota.explain.lookup.recording import gaps
from rota.explain.views import Json
from rota.explain.why import jobs, nodes, waits
from rota.explain.why.waiting import RESUME
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import counted, printable
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.recording import Gap
from rota.projections.model.state import State
from rota.recorder.anomalies import Anomaly, anomalies
from rota.ui.job_lives import Ending
from rota.ui.log_index import LogIndex
from rota.ui.paging import natural, page_of
from rota.ui.pipeline import is_in_pipeline
from rota.ui.standings import TROUBLES, Standing

_ON_A_PAGE = 3
_RECENT = timedelta(days=7)  # for which a failed job is listed
_GROWTH = 1.05  # of a recording, before it is searched for anomalies again

# Only the items on the page are put into words.
_Item = Callable[[], Awaitable[Json]]


class Attention:
    def __init__(self, history: Explainer, log_index: LogIndex) -> None:
        self._history, self._index, self._searching = history, log_index, anyio.Lock()
        self._anomalies, self._searched = list[Anomaly](), 0

    async def at(self, state: State, standings: Mapping[str, Standing], page: int) -> Json:
        """The kinds take turns, so that many of one do not push another off the first page."""
        end, kinds = await self._index.catch_up(), list[list[_Item]]()
        if (recording := state.recording) is not None:
            found = [each for each in await self._search(end) if each.position <= state.position]
            missed = await gaps(self._history, 0, state.position)
            kinds.append([_unsure] * (recording.unsure_until is not None))
            kinds.append([partial(_anomaly, each) for each in reversed(found)])
            kinds.append([partial(_gap, each) for each in reversed(missed)])
        kinds.append([_paused] * state.config.paused)
        failures, older = self._failures(await self._recent_since(state), state.position)
        kinds.append(failures)
        kinds += [
            [partial(self._stuck, state, tone, alike) for alike in stuck]
            for tone, stuck in _stuck_jobs(standings.values()).items()
        ]
        kinds.append([partial(_node, state, name) for name in _unwell_nodes(state)])
        items = [each for turn in zip_longest(*kinds) for each in turn if each is not None]
        items += [partial(_older, older)] * bool(older)
        shown, paging = page_of(items, page, _ON_A_PAGE)
        is_behind = state.recording is not None and self._searched < state.position
        return {
            "items": [await each() for each in shown],
            "paging": paging,
            "searched": self._searched if is_behind else None,
        }

    async def _search(self, end: int) -> list[Anomaly]:
        """It replays the whole recording, so a live one is not searched at each frame."""
        async with self._searching:
            if end > self._searched * _GROWTH:
                self._anomalies, self._searched = await anomalies(self._history, end), end
        return self._anomalies

    async def _recent_since(self, state: State) -> int:
        try:
            return await bound(self._history, state.time - _RECENT)
        except ArchivedError:
            return 0

    def _failures(self, since: int, at: int) -> tuple[list[_Item], list[int]]:
        """The recent ones, newest first, and the positions of the others."""
        recent, older = list[_Item](), []
        for root in reversed(self._index.jobs.roots):
            led_to = [each.position for each in root.led_to if each.stands_at(at)]
            if not (led_to or (root.stands_at(at) and root.outcome == "failed")):
                continue
            if (last := max(led_to, default=root.position)) > since:
                recent.append(partial(self._failure, root, len(led_to), at))
            else:
                older.append(last)
        return recent, older

    async def _failure(self, root: Ending, led_to: int, at: int) -> Json:
        job = root.life.job
        try:
            record = await self._history.record(root.position)
            text, time = sentence(record.event), record.time
        except ArchivedError:
            text, time = f"The job {printable(job)} {root.outcome}.", None
        text += f" It let {counted(led_to, 'other job')} down." if led_to else ""
        item = _item(root.outcome, f"job:{job}", job, text)
        return item | {"time": time, "in_pipeline": is_in_pipeline(self._index.jobs, job, at)}

    async def _stuck(self, state: State, tone: str, alike: list[JobState]) -> Json:
        job = min(alike, key=attrgetter("life"))
        if tone == "halted":
            text = "Its deployment failed, and the rollout stays halted."
        elif tone == "failing":
            text = printable(await jobs.summary(self._history, state, job, None))
        else:
            text = " ".join(
                e.sentence for e in (await waits.reasons(self._history, state, job))[:2]
            )
        in_pipeline = is_in_pipeline(self._index.jobs, job.id, state.position)
        return _item(tone, f"job:{job.id}", job.id, text) | {
            "in_pipeline": in_pipeline,
            "others": len(alike) - 1,
        }


def _stuck_jobs(standings: Iterable[Standing]) -> dict[str, list[list[JobState]]]:
    """Jobs in a like plight are one item, so that a backlog hides nothing. The oldest go first."""
    alike = defaultdict[tuple[str, object], list[JobState]](list)
    for each in standings:
        if each.trouble is not None:
            alike[each.trouble].append(each.job)
    found: dict[str, list[list[JobState]]] = {tone: [] for tone in TROUBLES}
    for trouble in sorted(alike, key=lambda key: min(map(attrgetter("life"), alike[key]))):
        found[trouble[0]].append(alike[trouble])
    return found


def _unwell_nodes(state: State) -> list[str]:
    unwell = (
        e for e in state.nodes.values() if e.status is not NodeStatus.READY or e.colliding_ports
    )
    return sorted((each.name for each in unwell), key=natural)


async def _node(state: State, name: str) -> Json:
    status = state.nodes[name].status
    tone = "collision" if status is NodeStatus.READY else status.value
    return _item(tone, f"node:{name}", name, printable(nodes.summary(state, name)))


async def _anomaly(found: Anomaly) -> Json:
    item = _item("anomaly", f"allocation:{found.allocations[0]}", found.job, found.sentence)
    return item | {"time": found.time, "position": found.position}


async def _paused() -> Json:
    return _item("paused", "", "Scheduling", f"Nothing is placed until `{RESUME}`.")


async def _older(positions: list[int]) -> Json:
    text = f"{counted(len(positions), 'job')} failed over a week earlier. Go to the last."
    return _item("older", "", "Failures", text) | {"position": max(positions)}


async def _unsure() -> Json:
    text = "It is pieced together from Nomad's lists, so Nomad may never have stood like this."
    return _item("gap", "", "This state", text)


async def _gap(gap: Gap) -> Json:
    item = _item("gap", f"event:{gap.position}", "The recording", gap.sentence)
    return item | {"position": gap.position}


def _item(tone: str, subject: str, title: str, text: str) -> Json:
    return {"tone": tone, "subject": subject, "title": title, "sentence": text}
