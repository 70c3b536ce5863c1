"""Loading the user's own code, which an option names as MODULE:NAME."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rota.projections.errors import InvalidInputError


@contextmanager
def loading(what: str, name: str) -> Iterator[None]:
    """The current folder is searched first, as `python -m` would, so its files win any clash."""
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    try:
        yield
    except Exception as error:  # it is the user's code, and may raise anything
        cause = f"{type(error).__name__}: {error}"
        raise InvalidInputError(f"the {what} {name!r} cannot be loaded: {cause}") from error
