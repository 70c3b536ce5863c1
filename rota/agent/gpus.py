"""Which of the machine's NVIDIA cards a node's devices stand for."""

import re
from collections.abc import Mapping
from itertools import takewhile

from rota.projections.errors import InvalidInputError
from rota.projections.model.nodes import Node

VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
NVIDIA = "nvidia/gpu/"
_CARD = re.compile(r"[0-9]+|(GPU|MIG)-.+")


def card_ids(node: Node, environment: Mapping[str, str]) -> dict[tuple[str, int], str]:
    """CUDA's id for each model and index. It refuses a node with cards that the agent may not see.

    A model's `ids` attribute counts if it lists one for each card. Else the node's cards are, in
    order, those that the agent's environment shows.
    """
    visible = visible_ids(environment)
    cards: dict[tuple[str, int], str] = {}
    for device in node.devices:
        if not device.name.startswith(NVIDIA):
            continue
        ids = [id for id in _split(device.attributes.get("ids", "")) if id]
        if len(ids) != device.count:
            places = range(len(cards), len(cards) + device.count)
            ids = list(map(str, places)) if visible is None else visible[places.start : places.stop]
        if len(ids) < device.count or any(_is_hidden(id, visible) for id in ids):
            raise InvalidInputError(
                f"node {node.name!r} offers cards of {device.name} that its agent may not see: "
                f"{VISIBLE} is {environment[VISIBLE]!r}"
            )
        cards |= {(device.name, index): id for index, id in enumerate(ids)}
    return cards


def visible_ids(environment: Mapping[str, str]) -> list[str] | None:
    """CUDA reads the list up to the first entry that names no card, such as -1."""
    if VISIBLE not in environment:
        return None
    return list(dict.fromkeys(takewhile(_CARD.fullmatch, _split(environment[VISIBLE]))))


def _is_hidden(id: str, visible: list[str] | None) -> bool:
    """A number and a UUID cannot be compared without the driver, and a UUID may be cut short."""
    if visible is None or any(each.isdigit() != id.isdigit() for each in visible):
        return False
    if id.isdigit():
        return id not in visible
    return not any(id.startswith(each) or each.startswith(id) for each in visible)


def _split(ids: str) -> list[str]:
    return [each.strip() for each in ids.split(",")]
