"""What is said when the packages of the extra `server` are missing."""

from importlib.util import find_spec

from rota.eventstore import RotaError


class MissingExtraError(RotaError, ImportError):
    """An optional part of Rota is used without the packages that it needs."""


def require(*modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise MissingExtraError(
            f'HTTP needs {", ".join(missing)}: run `pip install ".[server]"` in a clone of Rota'
        )
