"""One item of a submission's `jobs`, which is a job by itself or a member of a gang."""

import math
from typing import NamedTuple

from rota.jobfiles.armada.pods import read_pod
from rota.jobfiles.armada.schema import Entry, Submission, Warn, read
from rota.jobfiles.slips import misspelt
from rota.jobfiles.tree import Tree
from rota.projections.model.jobs import Group, Job
from rota.projections.model.policies import PreemptionRetry
from rota.scheduler.rules.preemption_retry import (
    RETRY_COUNT_MAX,
    RETRY_ENABLED,
    annotated_retry,
    parse_count,
)

_PREFIX = "armadaproject.io/"
GANG_ID = f"{_PREFIX}gangId"
GANG_CARDINALITY = f"{_PREFIX}gangCardinality"
GANG_LABEL = f"{_PREFIX}gangNodeUniformityLabel"
_FAIL_FAST = f"{_PREFIX}failFast"
_ANNOTATIONS = (GANG_ID, GANG_CARDINALITY, GANG_LABEL, _FAIL_FAST, RETRY_ENABLED, RETRY_COUNT_MAX)

_DEFAULT_CLASS = "armada-default"
_MAX_PRIORITY = 2**32 - 1
_MAX_CLIENT_ID_LENGTH = 100


class Member(NamedTuple):
    tree: Tree
    submission: Submission
    entry: Entry
    group: Group
    priority: int
    priority_class: str
    cardinality: int
    retry: PreemptionRetry


def read_member(tree: Tree, submission: Submission, warn: Warn) -> Member:
    entry, extras = read(tree, Entry, warn)
    pods = [entry.pod_spec, *entry.pod_specs] if entry.pod_spec else entry.pod_specs
    if len(pods) != 1:
        raise tree.error("a job needs either podSpec, or podSpecs with exactly one item")
    if len(entry.client_id) > _MAX_CLIENT_ID_LENGTH:
        raise tree.at("clientId").mismatch(f"at most {_MAX_CLIENT_ID_LENGTH} characters")
    group, priority_class = read_pod(pods[0], entry, extras, warn)
    _warn_of_annotations(tree.at("annotations"), entry.annotations, warn)
    with tree.locating():
        retry = annotated_retry(Job("", groups=(), annotations=entry.annotations))
    return Member(
        tree,
        submission,
        entry,
        group,
        priority=min(max(math.floor(entry.priority + 0.5), 0), _MAX_PRIORITY),
        priority_class=priority_class or _DEFAULT_CLASS,
        cardinality=_cardinality(tree.at("annotations"), entry.annotations),
        retry=retry,
    )


def _warn_of_annotations(tree: Tree, annotations: dict[str, str], warn: Warn) -> None:
    for key in annotations:
        if key in (GANG_CARDINALITY, GANG_LABEL) and GANG_ID not in annotations:
            warn(tree.at(key).warning(f"{key} has no effect without {GANG_ID}"))
        elif warning := misspelt(key, _ANNOTATIONS):
            warn(tree.at(key).warning(warning))


def _cardinality(tree: Tree, annotations: dict[str, str]) -> int:
    if GANG_ID not in annotations:
        return 1
    if not annotations[GANG_ID]:
        raise tree.at(GANG_ID).fault("must not be empty")
    if GANG_CARDINALITY not in annotations:
        raise tree.at(GANG_ID).error(f"a gang needs the annotation {GANG_CARDINALITY}")
    cardinality = parse_count(annotations[GANG_CARDINALITY])
    if cardinality is None:
        raise tree.at(GANG_CARDINALITY).mismatch("a whole number of at least 1")
    if cardinality > 1 and annotations.get(_FAIL_FAST, "true") != "true":
        raise tree.at(_FAIL_FAST).mismatch("true in a gang")
    return cardinality
