"""Immutable sorted sequences, for what is long, read in order and changed all the time.

Short pages make both cheap: reading joins the pages, and a change copies one page and the list of
pages. Pages grow with their number, so that neither copy gets long.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from math import isqrt
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar

from msgspec import Struct

from rota.projections.model.allocations import Allocation

T = TypeVar("T")

_LEAST_PAGE = 32


class Paged(Struct, Generic[T], frozen=True, gc=False, eq=False):
    """No page is empty, and no key is there twice. Equality ignores how the items are paged."""

    pages: tuple[tuple[T, ...], ...] = ()

    key: ClassVar[Any]  # a function from an item to what it is sorted by

    @classmethod
    def of(cls, ordered: Sequence[T]) -> Self:
        size = max(_LEAST_PAGE, isqrt(len(ordered)))
        return cls(tuple([tuple(ordered[at : at + size]) for at in range(0, len(ordered), size)]))

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.pages)

    def __bool__(self) -> bool:
        return bool(self.pages)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Paged):
            return NotImplemented
        return self.pages == other.pages or list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other  # a struct's own would compare identities

    def plus(self, item: T) -> Self:
        pages, key = self.pages, type(self).key
        size = max(_LEAST_PAGE, len(pages))
        if not pages or key(pages[-1][-1]) < key(item):
            if pages and len(pages[-1]) < size:
                return type(self)((*pages[:-1], (*pages[-1], item)))
            return type(self)((*pages, (item,)))
        number, at = self._find(item)
        page = (*pages[number][:at], item, *pages[number][at:])
        split = (page,) if len(page) <= 2 * size else (page[:size], page[size:])
        return type(self)(pages[:number] + split + pages[number + 1 :])

    def changed(self, item: T) -> Self:
        """With `item` in place of its earlier self."""
        pages, (number, at) = list(self.pages), self._find(item)
        page = list(pages[number])
        page[at] = item
        pages[number] = tuple(page)
        return type(self)(tuple(pages))

    def minus(self, item: T) -> Self:
        pages, (number, at) = list(self.pages), self._find(item)
        rest = pages[number][:at] + pages[number][at + 1 :]
        if number and len(pages[number - 1]) + len(rest) <= _LEAST_PAGE:
            pages[number - 1 : number + 1] = [pages[number - 1] + rest]
        else:
            pages[number : number + 1] = [rest] if rest else []
        return type(self)(tuple(pages))

    def starting_at(self, item: T) -> Iterator[T]:
        """From where `item` is, or would be."""
        if not self.pages:
            return iter(())
        number, at = self._find(item)
        return chain(self.pages[number][at:], chain.from_iterable(self.pages[number + 1 :]))

    def _find(self, item: T) -> tuple[int, int]:
        key, pages = type(self).key, self.pages
        sought, number = key(item), len(pages) - 1
        if sought < key(pages[number][0]):  # most changes are to the newest
            number = max(0, bisect_right(pages, sought, key=lambda page: key(page[0])) - 1)
        return number, bisect_left(pages[number], sought, key=key)


class PagedAllocations(Paged[Allocation], frozen=True, gc=False, eq=False):
    """In the order of their placement."""

    key = attrgetter("position")


class PagedJobs(Paged[tuple[int, str]], frozen=True, gc=False, eq=False):
    """Pairs of a life and a job's id, oldest first."""

    key = tuple


class PagedRanks(Paged[tuple[int, int, str]], frozen=True, gc=False, eq=False):
    """Jobs by their `rank`."""

    key = tuple


NO_ALLOCATIONS = PagedAllocations()
NO_JOBS = PagedJobs()
