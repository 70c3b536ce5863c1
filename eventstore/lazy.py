"""A package's names, imported on first use, so that a short command need not load them all."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a package that imports under `if TYPE_CHECKING:`."""
    module = sys.modules[package]

    def get(name: str) -> Any:
        if name.isidentifier() and not name.startswith("_"):
            if (home := _homes(package).get(name, package)) != package:
                setattr(module, name, value := getattr(import_module(home), name))
                return value
            if find_spec(f"{package}.{name}") is not None:
                return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get, lambda: sorted({*vars(module), *module.__all__})


@cache
def _homes(package: str) -> dict[str, str]:
    """Read from the imports that type checkers see, so that there is no second list to keep."""
    import ast

    loader: Any = sys.modules[package].__loader__
    statements = ast.walk(ast.parse(loader.get_source(package)))
    imports = (each for each in statements if isinstance(each, ast.ImportFrom))
    return {alias.name: str(each.module) for each in imports for alias in each.names}
