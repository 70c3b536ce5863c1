"""Evaluated HCL blocks, checked against their shapes."""

from typing import Any

from rota.jobfiles.hcl.blocks import Block
from rota.jobfiles.hcl.errors import HclError, located, suggestion
from rota.jobfiles.hcl.limits import check_nesting
from rota.jobfiles.nomad.kinds import WRITTEN_AS_BLOCK_TOO
from rota.jobfiles.nomad.sections import Section, Shape


def section_from_block(block: Block, shape: Shape) -> Section:
    _check_labels(block, 1 if shape.label else 0)
    section = Section(shape, block.at)
    for key, (value, at) in block.attributes.items():
        kind = _kind(shape, key, block, at)
        if not callable(kind):
            raise HclError(f"{key!r} is a block: write {key} {{ ... }}, without =", at)
        with located(at, key):
            converted = None if value is None else kind(value)
        if converted is not None:
            section.set(key, converted, at)
    if shape.label:
        section.values.setdefault(shape.label, block.labels[0])
    if shape.label == "id":
        section.values.setdefault("name", block.labels[0])
    for child in block.blocks:
        _add_block(section, child, block)
    return section


def _kind(shape: Shape, key: str, parent: Block, at: int) -> Any:
    # A job's `id` may replace its label. No other label can be set as a key.
    if key not in shape.keys or key == shape.label != "id":
        hint = suggestion(key, set(shape.keys) - {key})
        raise HclError(f"unknown key {key!r} in {parent.type}{hint}", at)
    return shape.keys[key]


def _check_labels(block: Block, count: int) -> None:
    if len(block.labels) != count:
        wanted = f'one label, as in {block.type} "name" {{' if count else "no label"
        raise HclError(f"a {block.type} block takes {wanted}", block.at)


def _add_block(section: Section, block: Block, parent: Block) -> None:
    key, kind = block.type, _kind(section.shape, block.type, parent, block.at)
    if isinstance(kind, list):
        section.set(key, section.get(key, []), block.at)
        section.get(key).append(section_from_block(block, kind[0]))
    elif key in section:
        raise HclError(f"{parent.type} can have only one {key} block", block.at)
    elif isinstance(kind, Shape):
        section.set(key, section_from_block(block, kind), block.at)
    elif kind in WRITTEN_AS_BLOCK_TOO:
        _check_labels(block, 0)
        with located(block.at, key):
            section.set(key, kind(_free_form(block)), block.at)
    else:
        raise HclError(f"{key!r} is not a block: write {key} = ...", block.at)


def _free_form(block: Block) -> dict[str, Any]:
    """Nomad's form for blocks that have no schema: a list of objects, a level for each label."""
    blocks: dict[str, list[Any]] = {}
    for child in block.blocks:
        if child.type in block.attributes:
            raise HclError(f"{child.type!r} is both a key and a block", child.at)
        check_nesting(len(child.labels), child.at)
        item = _free_form(child)
        for label in reversed(child.labels):
            item = {label: [item]}
        blocks.setdefault(child.type, []).append(item)
    return {key: setting.value for key, setting in block.attributes.items()} | blocks
