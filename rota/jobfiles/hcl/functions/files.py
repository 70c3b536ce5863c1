"""Functions of paths and files. They see nothing outside the one folder that the caller allows."""

import base64
import os
import posixpath
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from rota.jobfiles.hcl.errors import FatalError, LimitError
from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.limits import MAX_TEXT
from rota.jobfiles.hcl.values import Set, as_text, describe, make_set

_MAX_ENTRIES = 20_000
_STEPS_PER_ACCESS = 100


class _Folder:
    """Refusals are fatal: were `try` to absorb one, the job would change unnoticed."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._entries = 0

    def resolve(self, name: str) -> Path:
        if self._root is None:
            raise FatalError(
                "reading files is off; it needs a job that is loaded from a path "
                "with --allow-files, or allow_files=True"
            )
        root = os.path.realpath(self._root)
        path = Path(os.path.realpath(os.path.join(root, name[:4096])))
        if not path.is_relative_to(root):
            raise FatalError(f"{describe(name)} is outside the folder that may be read")
        return path

    def exists(self, name: str) -> bool:
        return os.path.isfile(self.resolve(name))

    def read(self, name: str) -> bytes:
        if not self.exists(name):  # a pipe or a device could block for ever
            raise ValueError(f"there is no file {describe(name)}")
        try:
            with self.resolve(name).open("rb") as file:
                content = file.read(MAX_TEXT + 1)
        except OSError as error:
            raise ValueError(f"cannot read {describe(name)}: {error.strerror}") from None
        if len(content) > MAX_TEXT:
            raise LimitError(f"{describe(name)} is larger than {MAX_TEXT:,} bytes")
        return content

    def text(self, name: str) -> str:
        try:
            return self.read(name).decode()
        except UnicodeDecodeError:
            raise ValueError(f"{describe(name)} is not UTF-8 text; use filebase64") from None

    def matching(self, name: str, pattern: str) -> Set:
        top, parts, found = self.resolve(name), PurePosixPath(pattern).parts, []
        for folder, inner, files in os.walk(top):
            self._entries += len(inner) + len(files)
            if self._entries > _MAX_ENTRIES:
                raise LimitError(f"more than {_MAX_ENTRIES:,} files would be searched")
            place = Path(folder).relative_to(top).parts
            found += ["/".join((*place, one)) for one in files if _matches((*place, one), parts)]
            if "**" not in parts and len(place) + 1 >= len(parts):
                inner.clear()
        return make_set(found)


def _matches(path: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    reached = {0}  # how many parts of the path the pattern can have used so far
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(path) and fnmatchcase(path[n], part)}
        if not reached:
            return False
    return len(path) in reached


def _basename(path: str) -> str:
    return posixpath.basename(path.rstrip("/")) or path[:1] or "."


def _dirname(path: str) -> str:
    return posixpath.normpath(posixpath.dirname(path)).replace("//", "/")


def _pathexpand(path: str) -> str:
    if path.startswith("~"):
        raise ValueError("~ depends on the environment, which is never read; use a variable")
    return path


def _access_cost(*paths: str) -> int:
    return _STEPS_PER_ACCESS + sum(map(len, paths))


def file_functions(root: Path | None) -> dict[str, Function]:
    folder = _Folder(root)
    return {
        "abspath": Function(
            lambda name: folder.resolve(name).as_posix(), as_text, cost=_access_cost
        ),
        "basename": Function(_basename, as_text),
        "dirname": Function(_dirname, as_text),
        "file": Function(folder.text, as_text, cost=_access_cost),
        "filebase64": Function(
            lambda name: base64.b64encode(folder.read(name)).decode(), as_text, cost=_access_cost
        ),
        "fileexists": Function(folder.exists, as_text, cost=_access_cost),
        "fileset": Function(folder.matching, as_text, as_text, cost=_access_cost),
        "pathexpand": Function(_pathexpand, as_text),
    }
