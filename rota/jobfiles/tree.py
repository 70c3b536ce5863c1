"""A YAML or JSON value that remembers where and how it was written."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from msgspec import Struct

from rota.jobfiles.errors import JobFileError, located
from rota.projections.errors import InvalidInputError, shown

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})


class Tree(Struct, gc=False):
    """A mapping, a list, or a scalar's text. What a scalar means is left to whoever reads it.

    `key` is the key that it stands under, and for the items of a list, the list's.
    """

    value: "str | list[Tree] | dict[str, Tree]"
    source: str
    line: int
    column: int
    quoted: bool = False
    from_json: bool = False
    key: "Tree | None" = None

    @property
    def is_null(self) -> bool:
        return isinstance(self.value, str) and not self.quoted and self.value in _NULLS

    def at(self, *path: str | int) -> "Tree":
        """The sub-tree at `path`, or the nearest one on the way that was written."""
        tree = self
        for step in path:
            if isinstance(tree.value, dict) and step in tree.value:
                tree = tree.value[str(step)]
            elif isinstance(tree.value, list) and isinstance(step, int) and step < len(tree.value):
                tree = tree.value[step]
            else:
                break
        return tree

    def has(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def entries(self) -> "dict[str, Tree]":
        """The entries of a mapping. A key with nothing after it has none."""
        if isinstance(self.value, dict):
            return self.value
        if self.is_null:
            return {}
        raise self.mismatch("a mapping")

    def error(self, message: str) -> JobFileError:
        return JobFileError(message, source=self.source, line=self.line, column=self.column)

    def warning(self, message: str) -> str:
        return located(message, self.source, self.line, self.column)

    def fault(self, cause: str) -> JobFileError:
        """An error that names the key which this value belongs to."""
        if self.key is None:
            return self.error(cause)
        key = str(self.key.value)
        return self.error(f"{key if key.isidentifier() else shown(key)}: {cause}")

    def mismatch(self, expectation: str) -> JobFileError:
        if isinstance(self.value, str):
            found = (self.value or "empty") if self.is_null else shown(self.value)
        else:
            found = "a list" if isinstance(self.value, list) else "a mapping"
        return self.fault(f"must be {expectation}, not {found}")

    def unknown_key(self, key: str, known: Collection[str]) -> JobFileError:
        guess = nearest(key, known)
        hint = f"did you mean {guess!r}?" if guess else f"the keys are {', '.join(known)}"
        return (self.at(key).key or self).error(f"unknown key {shown(key)}; {hint}")

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give an `InvalidInputError` the place that its path leads to."""
        try:
            yield
        except JobFileError as error:
            if error.line is not None:
                raise
            raise self.at(*error.path).error(error.message) from None
        except InvalidInputError as error:
            raise self.at(*error.path).error(str(error)) from None


def nearest(word: str, known: Collection[str], *, cutoff: float = 0.7) -> str | None:
    """The known word that this may be a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    guesses = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[guesses[0]] if guesses else None
