"""Where another process finds a function."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rota.projections.errors import InvalidInputError

IMPORTING = "ROTA_IMPORTING_A_FUNCTION"  # set in a function's process while it loads the module


@dataclass(frozen=True)
class Origin:
    """`main_name` is what the program was given to `python -m` as."""

    function: str
    module: str
    qualified_name: str
    file: str
    main_name: str | None
    path: list[str]
    argv: list[str]


def origin_of(name: str, code: Callable[..., Any]) -> Origin:
    module, qualified = code.__module__, getattr(code, "__qualname__", "<object>")
    scope = getattr(sys.modules.get(module), "__dict__", None) or getattr(code, "__globals__", {})
    file = scope.get("__file__") or ""
    if sys.platform == "win32":
        raise InvalidInputError("process=True needs a POSIX system")
    if "<" in qualified or not os.path.exists(file):
        raise InvalidInputError(
            f"function {name!r} has process=True, so another process must be able to import it: "
            "define it at the top level of a file"
        )
    main_name = getattr(scope.get("__spec__"), "name", None)
    path = [os.path.abspath(each) for each in sys.path]
    return Origin(name, module, qualified, os.path.abspath(file), main_name, path, sys.argv)


def check_not_importing() -> None:
    if IMPORTING in os.environ:
        raise InvalidInputError(
            "a function with process=True imports its module again, and that opened the app; "
            'start the program under `if __name__ == "__main__":`'
        )
