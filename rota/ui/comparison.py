"""What differs between two points, a page at a time."""

from collections import Counter
from collections.abc import Sequence

from rota.explain.explainer import Explainer
from rota.explain.lookup.recording import gaps
from rota.explain.results import Change
from rota.explain.views import Json
from rota.explain.wording.words import counted, listed
from rota.ui.inspector import change_json
from rota.ui.paging import page_of

# The two positions, and the filters by job and by node.
Question = tuple[int, int, str | None, str | None]

_ON_A_PAGE = 40


class Comparison:
    """It keeps its last answer, so that turning a page compares nothing again."""

    def __init__(self, history: Explainer) -> None:
        self._history = history
        self._last: tuple[Question, Sequence[Change]] | None = None

    async def page(self, question: Question, page: int, more: int) -> Json:
        before, after, job, node = question
        if (last := self._last) is None or last[0] != question:
            found = await self._history.diff(before, after, job=job, node=node)
            self._last = last = question, found.changes
        shown, paging = page_of(last[1], page, _ON_A_PAGE)
        counts = Counter((each.kind, each.change) for each in last[1])
        told = (f"{counted(number, kind)} {change}" for (kind, change), number in counts.items())
        return {
            "points": [await self._point(each) for each in (before, after)],
            "summary": listed(told, most=len(counts)),
            "gaps": [each.sentence for each in await gaps(self._history, *sorted((before, after)))],
            "changes": [change_json(each, more) for each in shown],
            "paging": paging,
        }

    async def _point(self, position: int) -> Json:
        time = (await self._history.record(position)).time if position else None
        return {"position": position, "time": time}
