"""Which nodes changed lately, so that a cache of an earlier state need not look at them all.

A node changes with its own fields, with what is held on it, and with whatever decides whether
a holder may be evicted: its desired status, its being unreachable, and its job's spec.
"""

from typing import TypeAlias

from msgspec import Struct

_Links: TypeAlias = "tuple[str, _Links] | None"  # names, newest first

_STRETCH = 4096


class Trail(Struct, frozen=True, gc=False, eq=False):
    """When `recent` has grown to a full stretch it becomes `earlier`, and the rest is forgotten."""

    recent: _Links = None
    length: int = 0
    earlier: _Links = None

    @classmethod
    def afresh(cls) -> "Trail":
        """One that follows no other. Unlike an empty one, it can be recognised later."""
        return cls().plus("")

    def plus(self, node: str) -> "Trail":
        if self.length < _STRETCH:
            return Trail((node, self.recent), self.length + 1, self.earlier)
        return Trail((node, None), 1, self.recent)

    def since(self, other: "Trail") -> list[str] | None:
        """The nodes that changed after `other`, or None if this is not known to follow it."""
        names: dict[str, None] = {}
        for link in (self.recent, self.earlier):
            while link is not None:
                if link is other.recent:
                    return list(names)
                name, link = link
                names[name] = None
        return None
