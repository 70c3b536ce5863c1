"""What can be wrong with HCL text, and where."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from rota.eventstore.errors import RotaError


class HclError(RotaError):
    """`at` is an offset into the text. Code that only sees values leaves it to its caller."""

    def __init__(self, message: str, at: int | None = None) -> None:
        super().__init__(message)
        self.at = at


class FatalError(HclError):
    """An error that `try` and `can` do not absorb."""


class LimitError(FatalError):
    """The file asks for too much."""


@contextmanager
def located(at: int, subject: str = "") -> Iterator[None]:
    """Give errors that have no place yet this one, and say what they are about."""
    try:
        yield
    except HclError as error:
        if error.at is not None:
            raise
        raise type(error)(f"{subject}: {error}" if subject else str(error), at) from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    close = get_close_matches(name[:100], list(known)[:500], n=1, cutoff=0.7)
    return f"; did you mean {close[0]!r}?" if close else ""
