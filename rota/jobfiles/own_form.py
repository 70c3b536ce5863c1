"""Rota's own form: the fields of `Job`, as YAML or JSON."""

from collections.abc import Callable

from rota.jobfiles.conversion import convert
from rota.jobfiles.slips import slips
from rota.jobfiles.tree import Tree
from rota.projections.model.jobs import Job


def read_own_form(tree: Tree, *, warn: Callable[[str], None]) -> Job:
    job = convert(tree, Job)
    for message, path in slips(job):
        warn(tree.at(*path).warning(message))
    return job
