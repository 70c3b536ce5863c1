"""Rota's own form: the fields of `Job`, as YAML or JSON."""

from collections.abc import Callable, Iterator

from rota.jobfiles.yaml_tree import Tree, convert
from rota.projections.jobs import Job
from rota.scheduler.limits import shown
from rota.scheduler.operators import is_node_target, is_target

_OWNERS = ("groups", "tasks")
_RULES = ("constraints", "affinities", "spreads", "any_of")


def read_own_form(tree: Tree, *, warn: Callable[[str], None]) -> Job:
    job = convert(tree, Job)
    for attribute in _attributes(tree):
        text = str(attribute.value)
        # Either mistake is a valid rule, but one that treats all nodes alike.
        if is_target(text) and not is_node_target(text):
            warn(attribute.warning(f"no node has a value for {shown(text)}"))
        elif text and not is_target(text):
            warn(
                attribute.warning(f"{shown(text)} is plain text, not a target like ${{meta.rack}}")
            )
    return job


def _attributes(tree: Tree) -> Iterator[Tree]:
    """The left side of each rule about nodes, unless the right side is the one that varies."""
    if isinstance(tree.value, list):
        for item in tree.value:
            yield from _attributes(item)
    elif tree.has("attribute"):
        if not (tree.has("value") and is_target(str(tree.at("value").value))):
            yield tree.at("attribute")
    else:
        for key in filter(tree.has, _OWNERS + _RULES):
            yield from _attributes(tree.at(key))
