"""What is said when the packages of the extra `server` are missing."""

from rota.eventstore import RotaError
from rota.eventstore.extras import advice


class MissingExtraError(RotaError, ImportError):
    """An optional part of Rota is used without the packages that it needs."""


def require(*modules: str) -> None:
    if missing := advice("server", *modules):
        raise MissingExtraError(f"HTTP needs {missing}")
