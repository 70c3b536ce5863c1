"""Why a call was refused. A refused call appends nothing."""

from rota.eventstore.errors import RotaError


class InvalidInputError(RotaError, ValueError):
    """A value makes no sense or passes a limit, whatever the state."""

    def __init__(self, message: str, *, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.path = path
        """It leads to the value, as in `("groups", 0, "count")`."""


class NotFoundError(RotaError, LookupError):
    """The job, node, allocation, version or point in the log does not exist."""


class ConflictError(RotaError):
    """The call does not suit the present state."""


class ClosedError(RotaError):
    """The object is used outside its `async with`."""


class NotSettledError(RotaError):
    """The engine did not come to rest."""


_SHOWN_LENGTH = 60


def shown(text: str) -> str:
    """A user's text as a message may quote it: short, and with control characters escaped."""
    return repr(text) if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]!r}..."
