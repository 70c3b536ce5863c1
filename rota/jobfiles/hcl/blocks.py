"""Blocks with their attributes evaluated and their `dynamic` blocks expanded."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rota.jobfiles.hcl.errors import HclError, located, suggestion
from rota.jobfiles.hcl.evaluator import Evaluator, Scope
from rota.jobfiles.hcl.syntax import BlockSyntax, Name, Node
from rota.jobfiles.hcl.values import Value, as_texts, entries, plain

_STEPS_PER_BLOCK = 5


class Setting(NamedTuple):
    value: Value
    at: int


@dataclass(frozen=True, slots=True)
class Block:
    at: int
    type: str
    labels: Sequence[str]
    attributes: Mapping[str, Setting]
    blocks: Sequence["Block"]


def evaluate_block(block: BlockSyntax, evaluator: Evaluator, scope: Scope) -> Block:
    with located(block.at):
        evaluator.budget.spend(_STEPS_PER_BLOCK)
        evaluator.budget.weigh("".join([block.type, *block.labels, *block.attributes]))
    attributes = {
        name: Setting(plain(evaluator.weighed(attribute.expression, scope)), attribute.at)
        for name, attribute in block.attributes.items()
    }
    children: list[Block] = []
    for child in block.blocks:
        if child.type == "dynamic":
            children += _expand(child, evaluator, scope)
        else:
            children.append(evaluate_block(child, evaluator, scope))
    return Block(block.at, block.type, block.labels, attributes, children)


def _expand(dynamic: BlockSyntax, evaluator: Evaluator, scope: Scope) -> Iterator[Block]:
    keys = ("for_each", "iterator", "labels")
    check_contents(dynamic, labels=1, attributes=keys, blocks=("content",))
    if len(dynamic.blocks) != 1:
        raise HclError("a dynamic block needs one content block", dynamic.at)
    kind, content, labelling = (
        dynamic.labels[0],
        dynamic.blocks[0],
        dynamic.attributes.get("labels"),
    )
    iterator = _iterator(dynamic)
    collection = required(dynamic, "for_each")
    with located(collection.at, "for_each"):
        evaluator.budget.spend(_STEPS_PER_BLOCK)
        rounds = entries(evaluator.evaluate(collection, scope))
    for key, value in rounds:
        inner = {**scope, iterator: {"key": key, "value": value}}
        with located(dynamic.at, "labels"):
            labels = as_texts(evaluator.weighed(labelling.expression, inner)) if labelling else []
        block = BlockSyntax(dynamic.at, kind, labels, content.attributes, content.blocks)
        yield evaluate_block(block, evaluator, inner)


def _iterator(dynamic: BlockSyntax) -> str:
    named = dynamic.attributes.get("iterator")
    if named is None:
        return dynamic.labels[0]
    if not isinstance(named.expression, Name):
        raise HclError("iterator must be a name, without quotes", named.at)
    return named.expression.name


def required(block: BlockSyntax, name: str) -> Node:
    if name not in block.attributes:
        raise HclError(f"a {block.type} block needs {name!r}", block.at)
    return block.attributes[name].expression


def check_contents(
    block: BlockSyntax,
    *,
    labels: int = 0,
    attributes: Collection[str] = (),
    blocks: Collection[str] = (),
) -> None:
    """Refuse anything but the given number of labels and the named attributes and blocks."""
    where = f"in {block.type}" if block.type else "at the top of the file"
    if len(block.labels) != labels:
        raise HclError(f"a {block.type} block takes {'one' if labels else 'no'} label", block.at)
    for name, attribute in block.attributes.items():
        if name not in attributes:
            hint = suggestion(name, attributes)
            raise HclError(f"unknown key {name!r} {where}{hint}", attribute.at)
    for child in block.blocks:
        if child.type not in blocks:
            hint = suggestion(child.type, blocks)
            raise HclError(f"unknown block {child.type!r} {where}{hint}", child.at)
