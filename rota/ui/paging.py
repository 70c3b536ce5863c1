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


def page_of(items: Sequence[T], page: int, size: int) -> tuple[Sequence[T], dict[str, int]]:
    """A page, counted from 0, and where it lies. A list may shrink, so past its end is its last."""
    page = min(page, max(0, len(items) - 1) // size)
    shown = items[page * size : (page + 1) * size]
    return shown, {"page": page, "first": page * size, "shown": len(shown), "total": len(items)}
