"""What differs between two values, field by field."""

import json
from collections.abc import Iterator
from typing import Any

from rota.explain.results import FieldChange
from rota.explain.views import spelt_out
from rota.explain.wording.words import duration, listed

# A list whose items differ in one of these is compared item by item, under that name.
_ITEM_NAMES = ("name", "label", "group", "version", "job")
_LONGEST_VALUE = 60


def field_changes(before: Any, after: Any, path: str = "") -> Iterator[FieldChange]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from field_changes(before.get(key), after.get(key), f"{path}.{key}".lstrip("."))
    elif (old := _by_name(before)) and (new := _by_name(after)) and old != new:
        for key in old | new:
            yield from field_changes(old.get(key), new.get(key), f"{path}[{key}]")
    else:
        yield FieldChange(path, before, after)


def field_clauses(change: FieldChange) -> Iterator[str]:
    """A small value that came, such as a queue, is told field by field, so as to hide none."""
    path, old, new = change.path, change.before, change.after
    is_small = isinstance(new, dict) and not any(
        e and isinstance(e, dict | list) for e in new.values()
    )
    if old is None and new and is_small:
        for part in field_changes({}, {k: v for k, v in new.items() if v != []}, path):
            yield from field_clauses(part)
    elif ".sealed." in f".{path}":  # a digest says nothing more
        yield path.replace("sealed.", "")
    else:
        yield f"{path}: {_shown(old)} -> {_shown(new)}"


def changes_clause(before: object, after: object, *, most: int) -> str:
    """`priority: 50 -> 80 and groups[app].count: 1 -> 3`, or nothing if they are equal."""
    changes = field_changes(spelt_out(before, duration), spelt_out(after, duration))
    return listed((clause for each in changes for clause in field_clauses(each)), most=most)


def _by_name(items: Any) -> dict[Any, Any] | None:
    if isinstance(items, list) and all(isinstance(each, dict) for each in items):
        for field in _ITEM_NAMES:
            named = {each[field]: each for each in items if field in each}
            if len(named) == len(items):
                return named
    return None


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
