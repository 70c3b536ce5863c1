"""What is said when the packages of an extra are missing."""

import shlex
import sys
from importlib.util import find_spec

_DISTRIBUTION = "rota-scheduler"


def advice(extra: str, *modules: str) -> str | None:
    """Which of an extra's modules are missing, and the command that installs the extra."""
    if not (missing := [name for name in modules if find_spec(name) is None]):
        return None
    return f"{', '.join(missing)}, from the extra `{extra}`. Run: {_command(extra, missing)}"


def _command(extra: str, missing: list[str]) -> str:
    """It names the extra's packages, since an index may know Rota's own name as someone else's."""
    from importlib import metadata  # slow to import, and seldom needed

    try:
        installed = metadata.distribution(_DISTRIBUTION)
    except metadata.PackageNotFoundError:  # run from its sources
        return shlex.join([sys.executable, "-m", "pip", "install", *missing])
    marked = (each.partition(";") for each in installed.requires or ())
    packages = [package for package, _, marker in marked if f"'{extra}'" in marker]
    if find_spec("pip") is None:  # as in the environments that uv makes
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
