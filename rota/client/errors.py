"""Errors as they cross the wire, in both directions."""

import msgspec
from msgspec import Struct

from rota.eventstore import ArchivedError, RotaError, StoreError, StoreFormatError
from rota.jobfiles.errors import JobFileError
from rota.projections.errors import ClosedError, ConflictError, InvalidInputError, NotFoundError
from rota.projections.model.receipts import Receipt


class AccessError(RotaError):
    """The server does not know the token, or the token's role does not allow the call."""


class UnreachableError(StoreError):
    """The server gave no answer, or is shutting down. A command may still have taken effect."""


class Place(Struct, frozen=True):
    source: str
    line: int | None
    column: int | None
    cause: str


class Problem(Struct, frozen=True, omit_defaults=True):
    """`path` leads to a fault in a value, and `place` to one in a job's text."""

    code: str
    message: str
    path: tuple[str | int, ...] = ()
    place: Place | None = None


class Failure(Struct, frozen=True):
    """The body of every answer whose status is 400 or above."""

    error: Problem


class Answer(Struct, frozen=True, omit_defaults=True):
    """What became of one of several commands in a request."""

    receipt: Receipt | None = None
    error: Problem | None = None


# A subclass comes before its base.
_CODES: tuple[tuple[type[RotaError], str, int], ...] = (
    (InvalidInputError, "invalid_input", 400),
    (AccessError, "forbidden", 403),
    (NotFoundError, "not_found", 404),
    (ConflictError, "conflict", 409),
    (ArchivedError, "archived", 410),
    (StoreFormatError, "store_format", 500),
    (StoreError, "store", 503),
    (ClosedError, "closed", 503),
)
_CLASSES: dict[str, type[RotaError]] = {
    **{code: kind for kind, code, _ in _CODES},
    "unauthorized": AccessError,
    "internal": StoreError,  # as after any failed write, the call may have taken effect
    "too_large": InvalidInputError,
    # To a client, ClosedError means that it is closed itself. A server may come back.
    "closed": UnreachableError,
}


def to_problem(error: RotaError) -> tuple[int, Problem]:
    """The HTTP status for an error, and what the answer says."""
    matches = ((code, status) for kind, code, status in _CODES if isinstance(error, kind))
    code, status = next(matches, ("internal", 500))
    path = error.path if isinstance(error, InvalidInputError) else ()
    place = None
    if isinstance(error, JobFileError):
        place = Place(error.source, error.line, error.column, error.message)
    return status, Problem(code, str(error), path, place)


def from_problem(problem: Problem) -> RotaError:
    if (place := problem.place) is not None:
        return JobFileError(place.cause, source=place.source, line=place.line, column=place.column)
    kind = _CLASSES.get(problem.code, RotaError)
    if kind is InvalidInputError:
        return InvalidInputError(problem.message, path=problem.path)
    return kind(problem.message)


def refusal(url: str, status: int, reason: str, body: bytes) -> RotaError:
    """The error for an answer that is not the one asked for."""
    try:
        problem = msgspec.json.decode(body, type=Failure).error
    except msgspec.DecodeError:  # a proxy or the host answered, and not Rota
        kind = UnreachableError if status >= 500 else RotaError
        return kind(f"{url} answered {status} {reason}, and not as a Rota server does")
    if problem.code == "no_route":
        return RotaError(f"{url}: {problem.message}; is the path wrong, or the server older?")
    return from_problem(problem)
