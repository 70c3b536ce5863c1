"""A job's allocations in the order of their placement, as an immutable sequence.

Every plan reads all of them, and nearly every event changes one. Short pages make both cheap:
reading joins the pages, and a change copies one page and the list of pages.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from rota.projections.model.allocations import Allocation

Page = tuple[Allocation, ...]

_PAGE_SIZE = 32
_position = attrgetter("position")


class PagedAllocations(Struct, frozen=True, gc=False, eq=False):
    """No page is empty. Two are equal if their allocations are, however those are paged."""

    pages: tuple[Page, ...] = ()

    @classmethod
    def of(cls, ordered: Sequence[Allocation]) -> "PagedAllocations":
        starts = range(0, len(ordered), _PAGE_SIZE)
        return cls(tuple([tuple(ordered[at : at + _PAGE_SIZE]) for at in starts]))

    def __iter__(self) -> Iterator[Allocation]:
        return chain.from_iterable(self.pages)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PagedAllocations):
            return NotImplemented
        return self.pages == other.pages or list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other  # a struct's own would compare identities

    def plus(self, newest: Allocation) -> "PagedAllocations":
        pages = self.pages
        if pages and len(pages[-1]) < _PAGE_SIZE:
            return PagedAllocations((*pages[:-1], (*pages[-1], newest)))
        return PagedAllocations((*pages, (newest,)))

    def changed(self, allocation: Allocation) -> "PagedAllocations":
        """With `allocation` in place of its earlier self."""
        pages, (number, at) = list(self.pages), self._find(allocation)
        page = list(pages[number])
        page[at] = allocation
        pages[number] = tuple(page)
        return PagedAllocations(tuple(pages))

    def minus(self, allocation: Allocation) -> "PagedAllocations":
        pages, (number, at) = list(self.pages), self._find(allocation)
        rest = pages[number][:at] + pages[number][at + 1 :]
        if number and len(pages[number - 1]) + len(rest) <= _PAGE_SIZE:
            pages[number - 1 : number + 1] = [pages[number - 1] + rest]
        else:
            pages[number : number + 1] = [rest] if rest else []
        return PagedAllocations(tuple(pages))

    def _find(self, allocation: Allocation) -> tuple[int, int]:
        number = bisect_right(self.pages, allocation.position, key=_first_position) - 1
        return number, bisect_left(self.pages[number], allocation.position, key=_position)


def _first_position(page: Page) -> int:
    return page[0].position


NO_ALLOCATIONS = PagedAllocations()
