"""Finding this machine's NVIDIA cards, through NVML."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rota.agent import gpus
from rota.eventstore.extras import advice
from rota.projections.model.nodes import Device

_DRIVER = Path("/dev/nvidiactl")

logger = logging.getLogger("rota.agent")


class _Card(NamedTuple):
    number: int
    uuid: str
    model: str
    memory: str


def found_gpus(environment: Mapping[str, str]) -> list[Device]:
    """A device for each model among the cards that the environment shows."""
    if (visible := gpus.visible_ids(environment)) == []:
        return []
    cards = _cards()
    if visible is not None:
        if _may_be_numbered_otherwise(cards, visible, environment):
            logger.warning(
                "the numbers in %s are read as nvidia-smi's, but CUDA orders cards of several "
                "models otherwise; list UUIDs, or set %s=PCI_BUS_ID",
                *(gpus.VISIBLE, gpus.ORDER),
            )
        cards = list(dict.fromkeys(_named(cards, visible)))
    models: dict[tuple[str, str], list[str]] = {}
    for card in cards:
        models.setdefault((card.model, card.memory), []).append(card.uuid)
    names = [model for model, _ in models]
    return [
        Device(
            # Some models come in several sizes under one name.
            gpus.NVIDIA + (model if names.count(model) == 1 else f"{model} {memory}"),
            count=len(ids),
            attributes={"ids": ",".join(ids), **({"memory": memory} if memory else {})},
        )
        for (model, memory), ids in models.items()
    ]


def _named(cards: list[_Card], visible: list[str]) -> Iterator[_Card]:
    """As CUDA does, it stops at an entry that names no card, or several."""
    for id in visible:
        named = [each for each in cards if id == str(each.number) or each.uuid.startswith(id)]
        if len(named) != 1:
            if cards:
                logger.warning("%s: %r names no one card, so it ends the list", gpus.VISIBLE, id)
            return
        yield named[0]


def _may_be_numbered_otherwise(
    cards: list[_Card], visible: list[str], environment: Mapping[str, str]
) -> bool:
    is_mixed = len({each.model for each in cards}) > 1
    by_bus = environment.get(gpus.ORDER) == "PCI_BUS_ID"
    return is_mixed and not by_bus and any(map(str.isdigit, visible))


def _cards() -> list[_Card]:
    """A machine with no NVIDIA driver has none, and that is no news."""
    try:
        import pynvml
    except ImportError:
        if _DRIVER.exists():
            logger.warning("finding this machine's GPUs needs %s", advice("gpu", "pynvml"))
        return []
    try:
        pynvml.nvmlInit()
        try:
            numbers = range(pynvml.nvmlDeviceGetCount())
            return [card for number in numbers if (card := _card(pynvml, number))]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if _DRIVER.exists():
            logger.warning("no GPU is offered, since NVML failed: %s", error)
        return []


def _card(nvml: Any, number: int) -> _Card | None:
    try:
        handle = nvml.nvmlDeviceGetHandleByIndex(number)
        uuid, model, memory = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle), ""
    except nvml.NVMLError as error:
        logger.warning("GPU %d is not offered, since NVML failed: %s", number, error)
        return None
    with suppress(nvml.NVMLError):  # a card that shares the machine's memory states none
        memory = f"{nvml.nvmlDeviceGetMemoryInfo(handle).total // 2**20} MiB"
    return _Card(number, uuid, model, memory)
