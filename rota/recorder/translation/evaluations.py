"""What became of an evaluation, and what Nomad counted when it looked for a node."""

import msgspec

from rota.projections import events as ev
from rota.projections.model.evaluations import Evaluation, EvaluationStatus, Rejection, Shortfall
from rota.projections.model.plans import NodeScore
from rota.projections.model.reasons import Check, Trigger
from rota.projections.model.recording import Search
from rota.projections.model.resources import POOLED
from rota.projections.observations import EvaluationConcluded, NodesSearched
from rota.recorder import nomad
from rota.recorder.translation import jobs
from rota.recorder.translation.commit import Commit

_TRIGGERS = {each.value: each for each in Trigger}
_BY_THE_JOB = (Trigger.JOB_REGISTER, Trigger.JOB_DEREGISTER, Trigger.JOB_SCALING)
_RESOURCES = {each.word: each.misfit.check for each in POOLED}
_OPEN = (EvaluationStatus.PENDING, EvaluationStatus.BLOCKED)
_decode_failures = msgspec.json.Decoder(dict[str, nomad.Metrics] | None).decode


def observe(commit: Commit, evaluation: nomad.Evaluation) -> None:
    id, status = evaluation.id, EvaluationStatus(evaluation.status)
    known = commit.state.evaluations.get(id)
    if known is not None and known.ended_at is not None and status in _OPEN:  # Nomad was restored
        commit.emit(ev.Retired(evaluations=(id,)))
        known = None
    if status is EvaluationStatus.BLOCKED:
        jobs.ensure(commit, evaluation)
    if known is None and evaluation.job not in commit.state.jobs:  # it follows a purge
        return
    known = known or _create(commit, evaluation)
    if status is EvaluationStatus.PENDING or (known.ended_at and status is known.status):
        return
    searches, unplaced = _failures(commit, evaluation)
    if status is EvaluationStatus.BLOCKED:
        _block(commit, known, searches, unplaced)
        return
    if searches and status is EvaluationStatus.COMPLETE and not evaluation.blocked_eval:
        commit.emit(NodesSearched(known.job, id, searches=searches), known.requested_position)
    message = evaluation.status_description if status is not EvaluationStatus.COMPLETE else ""
    ended = EvaluationConcluded(known.job, id, status=status, unplaced=unplaced, message=message)
    commit.emit(ended, known.requested_position)


def search_of(commit: Commit, group: str, found: nomad.Metrics, placed: str | None) -> Search:
    rejections = [
        *(
            Rejection(Check.CONSTRAINT if said.startswith("${") else Check.REPORTED, nodes, said)
            for said, nodes in (found.constraint_filtered or {}).items()
        ),
        *(
            Rejection(_RESOURCES.get(said, Check.REPORTED), nodes, said * (said not in _RESOURCES))
            for said, nodes in (found.dimension_exhausted or {}).items()
        ),
        *(Rejection(Check.REPORTED, 0, said) for said in found.quota_exhausted or ()),
    ]
    scores = [
        NodeScore(
            commit.node_name(each.node_id),
            round(each.norm_score, 4),
            tuple(sorted((name, round(term, 4)) for name, term in (each.scores or {}).items())),
        )
        for each in found.score_meta_data or ()
    ]
    return Search(
        group=group,
        allocation=placed,
        in_pool=found.nodes_in_pool,
        evaluated=found.nodes_evaluated,
        filtered=found.nodes_filtered,
        exhausted=found.nodes_exhausted,
        rejections=tuple(sorted(rejections, key=lambda each: (-each.nodes, each.detail))),
        scores=tuple(scores),
    )


def _create(commit: Commit, evaluation: nomad.Evaluation) -> Evaluation:
    trigger = _TRIGGERS.get(evaluation.triggered_by, Trigger.UNSTATED)
    causes = []
    if previous := commit.state.evaluations.get(evaluation.previous_eval):
        causes.append(previous.requested_position)
    elif trigger in _BY_THE_JOB:
        causes.append(commit.state.jobs[evaluation.job].changed_position)
    wait_until = nomad.if_set(evaluation.wait_until)
    id, job = evaluation.id, evaluation.job
    commit.emit(ev.EvaluationCreated(job, id, trigger=trigger, wait_until=wait_until), *causes)
    return commit.state.evaluations[id]


def _block(
    commit: Commit, known: Evaluation, searches: tuple[Search, ...], unplaced: tuple[Shortfall, ...]
) -> None:
    job, id, cause = known.job, known.id, known.requested_position
    if known.status is EvaluationStatus.BLOCKED:
        if known.unplaced == unplaced:
            return
        cause = commit.emit(ev.EvaluationWoken(job, id, trigger=Trigger.QUEUED_ALLOCS))
    if searches:
        cause = commit.emit(NodesSearched(job, id, searches=searches), cause)
    position = commit.state.position
    commit.emit(ev.EvaluationBlocked(job, id, unplaced=unplaced, seen_position=position), cause)


def _failures(
    commit: Commit, evaluation: nomad.Evaluation
) -> tuple[tuple[Search, ...], tuple[Shortfall, ...]]:
    searches, unplaced = [], []
    with commit.about(evaluation.key):
        for group, found in sorted((_decode_failures(evaluation.failed_tg_allocs) or {}).items()):
            searches.append(search := search_of(commit, group, found, None))
            count = (evaluation.queued_allocations or {}).get(group, found.coalesced_failures + 1)
            unplaced += [Shortfall(group, count, None, search.rejections)] if count else []
    return tuple(searches), tuple(unplaced)
