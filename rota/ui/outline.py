"""What the rail shows of the whole log: its ends, its marks, and the stretch that is archived."""

from rota.explain.explainer import Explainer
from rota.explain.views import Json
from rota.projections.reading.log_reader import store_of
from rota.ui.log_index import LogIndex
from rota.ui.search import TYPE_NAMES

_BUCKETS = 120


async def outline(history: Explainer, log_index: LogIndex) -> Json:
    """Nothing before `start` can be read. It is 0 if the archive is at hand, or there is none."""
    end, store = await log_index.catch_up(), store_of(history)
    start = await store.start()
    return {
        "start": start,
        "end": end,
        "archived": (await store.cut_point()).position,
        "times": [(await history.record(at)).time for at in (start or 1, end)] if end else [],
        "marks": log_index.clusters(end, _BUCKETS),
        "types": TYPE_NAMES,
    }
