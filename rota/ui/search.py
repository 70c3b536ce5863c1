"""Finding things anywhere in the log by a part of their name, or failures by their message."""

from collections.abc import Iterable
from heapq import nsmallest

from rota.explain.explainer import Explainer
from rota.explain.lookup.records import name_of, position_of
from rota.explain.lookup.subjects import find_allocation
from rota.explain.views import Json
from rota.projections.fold import EVENT_TYPES
from rota.ui.catalog import Catalog

TYPE_NAMES = sorted(kind.__name__ for kind in EVENT_TYPES)

_OF_EACH_KIND = 8


async def search(history: Explainer, catalog: Catalog, text: str, at: int) -> list[Json]:
    """A hit's `position` is where it begins. An allocation's name means its holder `at` a point."""
    end, hits = await catalog.catch_up(), []
    placed = await find_allocation(history, text, min(at, end))
    if (placed := placed or await find_allocation(history, text, end)) is not None:
        id = placed.allocation
        hits.append(_hit("allocation", id, position_of(id), f"{name_of(placed)} ({id})"))
    for kind, lives in catalog.lives.items():
        hits += [_hit(kind, name, lives[name].start) for name in _matching(lives, text)]
    messages = catalog.messages
    hits += [_hit("message", each, messages[each]) for each in _matching(messages, text)]
    return hits + [_hit("type", name, 0) for name in _matching(TYPE_NAMES, text)]


def _matching(names: Iterable[str], text: str) -> list[str]:
    """The shortest come first, and so an exact match does."""
    wanted = text.casefold()
    found = (name for name in names if wanted in name.casefold())
    return nsmallest(_OF_EACH_KIND, found, key=lambda name: (len(name), name))


def _hit(kind: str, id: str, position: int, label: str | None = None) -> Json:
    return {"kind": kind, "id": id, "label": label or id, "position": position}
