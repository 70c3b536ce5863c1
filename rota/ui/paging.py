"""Ordering long lists for people, and cutting them into pages."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

_NUMBER = re.compile(r"[0-9]+")


@lru_cache(maxsize=2**15)
def natural(name: str) -> str:
    """The key that sorts n2 before n10."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(20), name) + "\0" + name


def page_of(
    items: Sequence[T], page: int, size: int, sought: T | None = None
) -> tuple[Sequence[T], dict[str, int]]:
    """A page, counted from 0, or the one that holds `sought`, and where it lies.

    A list may shrink, so a page past its end is its last.
    """
    if sought is not None and sought in items:
        page = items.index(sought) // size
    page = min(page, max(0, len(items) - 1) // size)
    shown = items[page * size : (page + 1) * size]
    return shown, {"page": page, "first": page * size, "shown": len(shown), "total": len(items)}
