"""Refusing a spec, with the path to the field that is at fault."""

from collections.abc import Hashable, Sequence
from typing import NoReturn

from rota.projections.errors import InvalidInputError
from rota.scheduler.validation.plain_data import described

Path = tuple[str | int, ...]


def refuse(cause: str, *path: str | int) -> NoReturn:
    raise InvalidInputError(cause, path=path)


def check_unique(values: Sequence[Hashable], *path: str | int) -> None:
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            refuse(f"repeats {described(value)}", *path, index)
        seen.add(value)
