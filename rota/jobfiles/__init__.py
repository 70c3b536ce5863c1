"""Read jobs from Nomad's HCL or API JSON, Armada's YAML, or Rota's own YAML or JSON."""

import re
import warnings
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path

from rota.jobfiles.armada import is_armada, read_armada
from rota.jobfiles.errors import JobFileError, JobFileWarning, located
from rota.jobfiles.own_form import read_own_form
from rota.jobfiles.parsing import SKIPPED, parse_documents
from rota.jobfiles.scalars import as_data
from rota.jobfiles.text import clean_text, read_text
from rota.jobfiles.tree import Tree
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.jobs import Job

__all__ = ["JobFileError", "JobFileWarning", "load_jobs", "parse_jobs"]

Warn = Callable[[str], None]

# Past any comments, HCL opens with a block or an attribute. YAML has a colon after its first word.
_GAP = rf"(?:{SKIPPED}|#.*+)*+"
_HCL_START = re.compile(rf'{_GAP}[^\W\d][\w-]*+{_GAP}(?:["{{=]|[\w-]++{_GAP}\{{)')
_NOMAD_API_KEYS = ("Job", "ID", "TaskGroups")


def load_jobs(
    path: str | PathLike[str],
    *,
    variables: Mapping[str, str] | None = None,
    allow_files: bool = False,
    on_warning: Callable[[str], None] | None = None,
) -> list[Job]:
    """The jobs in a file, whose format is told from its content.

    `variables` sets HCL's input variables, and `allow_files` lets its `file()` read other files.
    Each setting that Rota does not honour goes to `on_warning`, or else is a `JobFileWarning`.
    A file that cannot be used raises `JobFileError`, which names the place and the cause.
    """
    if not isinstance(path, str | PathLike):
        raise InvalidInputError(f"a job file is given by its path, not as {type(path).__name__}")
    files = Path(path).parent if allow_files else None
    return _jobs(read_text(path), str(path), variables or {}, files, on_warning)


def parse_jobs(
    text: str,
    *,
    source: str = "<text>",
    variables: Mapping[str, str] | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> list[Job]:
    """As `load_jobs`, for text, which messages call `source`. It can read no other file."""
    if not isinstance(text, str):
        raise JobFileError(f"must be given as text, not as {type(text).__name__}", source=source)
    return _jobs(text, source, variables or {}, None, on_warning)


def _jobs(
    text: str, source: str, variables: Mapping[str, str], files: Path | None, warn: Warn | None
) -> list[Job]:
    # Warnings are held back so that a file which is refused gets one message only.
    notes: list[str] = []
    text = clean_text(text, source=source)
    if _HCL_START.match(text):
        from rota.jobfiles.nomad import read_hcl  # its parser is slow to import

        jobs = read_hcl(text, source=source, variables=variables, files=files, warn=notes.append)
    else:
        jobs = _read_documents(parse_documents(text, source=source), notes.append)
        if variables:
            notes.append(located("only HCL has variables, so those given are ignored", source))
    if not jobs:
        raise JobFileError("holds no job", source=source)
    for note in dict.fromkeys(notes):
        if warn is None:
            warnings.warn(note, JobFileWarning, stacklevel=3)
        else:
            warn(note)
    return jobs


def _read_documents(documents: list[Tree], warn: Warn) -> list[Job]:
    if any(map(is_armada, documents)):
        return read_armada(documents, warn=warn)
    jobs: dict[str, Job] = {}
    for document in documents:
        for tree in document.value if isinstance(document.value, list) else [document]:
            for job in _read_one(tree, warn):
                if job.id in jobs:
                    raise tree.error(f"a second job has the id {shown(job.id)}")
                jobs[job.id] = job
    return list(jobs.values())


def _read_one(tree: Tree, warn: Warn) -> list[Job]:
    if not isinstance(tree.value, dict):
        raise tree.mismatch("a job in Rota's, Nomad's or Armada's form")
    if tree.has("groups") or not any(map(tree.has, _NOMAD_API_KEYS)):
        return [read_own_form(tree, warn=warn)]
    from rota.jobfiles.nomad import read_api_json

    with tree.locating():
        return read_api_json(as_data(tree), source=tree.source, warn=warn)
