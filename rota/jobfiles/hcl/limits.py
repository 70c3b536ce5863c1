"""Bounds on what one file may cost, far above what real jobspecs need."""

from rota.jobfiles.hcl.errors import LimitError

MAX_TOKENS = 100_000
MAX_EMBEDDED = 4_000  # heredocs, interpolations and directives, each of which is read apart
MAX_NESTING = 50  # brackets, quotes and directives in the text; lists and objects in a value
MAX_DEPTH = 150  # expressions within expressions, through operators and locals too
MAX_STEPS = 200_000
MAX_TEXT = 4_000_000
CHARACTERS_PER_STEP = 100


class Budget:
    """The steps left to a file. An expression is a step, and so is each value built or passed on.

    Values are counted as if nothing were shared, since that is how they are later written out.
    """

    def __init__(self) -> None:
        self._left = MAX_STEPS

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise LimitError(f"the file takes more than {MAX_STEPS:,} steps to evaluate")

    def weigh(self, value: object, depth: int = 0) -> None:
        if isinstance(value, str):
            check_text(len(value))
            self.spend(1 + len(value) // CHARACTERS_PER_STEP)
            return
        self.spend()
        if isinstance(value, list | dict):
            check_nesting(depth + 1)
            for item in [*value, *value.values()] if isinstance(value, dict) else value:
                self.weigh(item, depth + 1)


def check_text(length: int) -> None:
    if length > MAX_TEXT:
        raise LimitError(f"a string would be longer than {MAX_TEXT:,} characters")


def check_items(count: int) -> None:
    if count > MAX_STEPS:
        raise LimitError(f"a list would have more than {MAX_STEPS:,} items")


def check_nesting(depth: int, at: int | None = None) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"nested more than {MAX_NESTING} levels deep", at)


def check_depth(depth: int, at: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"an expression is more than {MAX_DEPTH} levels deep", at)
