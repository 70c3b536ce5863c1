"""What needs somebody at one point: failed jobs, work with no node, and nodes that are unwell."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from operator import attrgetter

import anyio

from rota.eventstore import ArchivedError
from rota.explain.explainer import Explainer
from rota.explain.lookup.recording import gaps
from rota.explain.views import Json
from rota.explain.why import nodes, waits
from rota.explain.why.waiting import Wait, wait_of
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import counted, printable
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.recording import Gap
from rota.projections.model.state import State
from rota.recorder.anomalies import Anomaly, anomalies
from rota.ui.job_lives import Ending
from rota.ui.log_index import LogIndex
from rota.ui.paging import natural, page_of
from rota.ui.pipeline import is_in_pipeline

_ON_A_PAGE = 3
_GROWTH = 1.05  # of a recording, before it is searched for anomalies again

# Only the items on the page are put into words.
_Item = Callable[[], Awaitable[Json]]


class Attention:
    def __init__(self, history: Explainer, log_index: LogIndex) -> None:
        self._history, self._index, self._searching = history, log_index, anyio.Lock()
        self._anomalies, self._searched = list[Anomaly](), 0

    async def at(self, state: State, page: int) -> Json:
        """The worst kinds come first, and the newest of each."""
        end = await self._index.catch_up()
        items: list[_Item] = []
        if state.recording is not None:
            found = [each for each in await self._search(end) if each.position <= state.position]
            items += [partial(_anomaly, each) for each in reversed(found)]
            items += [
                partial(_gap, e) for e in (await gaps(self._history, 0, state.position))[::-1]
            ]
        items += self._failures(state.position)
        items += [partial(self._stuck, state, tone, alike) for tone, alike in _stuck_jobs(state)]
        items += [partial(_node, state, name) for name in _unwell_nodes(state)]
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

    def _failures(self, at: int) -> Iterator[_Item]:
        for root in reversed(self._index.jobs.roots):
            led_to = sum(each.stands_at(at) for each in root.led_to)
            if led_to or (root.stands_at(at) and root.outcome == "failed"):
                yield partial(self._failure, root, led_to, at)

    async def _failure(self, root: Ending, led_to: int, at: int) -> Json:
        job = root.life.job
        try:
            record = await self._history.record(root.position)
            text, time = sentence(record.event), record.time
        except ArchivedError:
            text, time = f"The job {printable(job)} {root.outcome}.", None
        text += f" It let {counted(led_to, 'other job')} down." if led_to else ""
        item = _item("failed", f"job:{job}", job, text)
        return item | {"time": time, "in_pipeline": is_in_pipeline(self._index.jobs, job, at)}

    async def _stuck(self, state: State, tone: str, alike: list[JobState]) -> Json:
        job = min(alike, key=attrgetter("life"))
        if tone == "halted":
            text = "Its deployment failed, and the rollout stays halted."
        else:
            text = " ".join(
                e.sentence for e in (await waits.reasons(self._history, state, job))[:2]
            )
        in_pipeline = is_in_pipeline(self._index.jobs, job.id, state.position)
        return _item(tone, f"job:{job.id}", job.id, text) | {
            "in_pipeline": in_pipeline,
            "others": len(alike) - 1,
        }


def _stuck_jobs(state: State) -> list[tuple[str, list[JobState]]]:
    """Jobs that the same checks turn away are one item, so that a backlog hides nothing."""
    halted, blocked = [], defaultdict[object, list[JobState]](list)
    for job in state.jobs.values():
        if job.outcome is not None or job.is_gated:
            continue
        if (deployment := job.current_deployment) and deployment.status is DeploymentStatus.FAILED:
            halted.append([job])
        elif wait_of(state, job) in (Wait.BLOCKED, Wait.NOWHERE):
            checks = {(e.check, e.detail) for short in job.shortfalls for e in short.rejections}
            blocked[frozenset(checks) or job.spec.type].append(job)
    kinds = (("halted", halted), ("blocked", blocked.values()))
    return [
        (tone, alike)
        for tone, found in kinds
        for alike in sorted(found, key=lambda jobs: min(each.life for each in jobs))
    ]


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


async def _gap(gap: Gap) -> Json:
    item = _item("gap", f"event:{gap.position}", "The recording", gap.sentence)
    return item | {"position": gap.position}


def _item(tone: str, subject: str, title: str, text: str) -> Json:
    return {"tone": tone, "subject": subject, "title": title, "sentence": text}
