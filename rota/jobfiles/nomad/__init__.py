"""Nomad's jobspecs, as HCL or as the JSON of its API.

Both forms are checked against one table of keys (`shapes`) into `Section`s, which `mapping` turns
into a `Job`.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from rota.jobfiles.errors import JobFileError, located
from rota.jobfiles.hcl.document import evaluate_document
from rota.jobfiles.hcl.errors import HclError
from rota.jobfiles.nomad.from_hcl import section_from_block
from rota.jobfiles.nomad.from_json import section_from_json, unwrap
from rota.jobfiles.nomad.mapping import job_from_section, unchecked_job
from rota.jobfiles.nomad.sections import JobspecError, Place
from rota.jobfiles.nomad.shapes import JOB
from rota.projections.errors import shown
from rota.projections.model.jobs import Job


def read_hcl(
    text: str,
    *,
    source: str,
    variables: Mapping[str, str],
    files: Path | None,
    warn: Callable[[str], None],
) -> list[Job]:
    """The jobs of a jobspec. `files` is the one folder that its functions may read under."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")

    def warn_at(message: str, place: Place | None = None) -> None:
        warn(located(message, source, **_position(text, place)))

    try:
        blocks = evaluate_document(text, "job", variables=variables, files=files, warn=warn_at)
        if not blocks:
            raise HclError("the file has no job block")
        jobs: dict[str, Job] = {}
        for block in blocks:
            job = job_from_section(section_from_block(block, JOB), warn_at)
            if jobs.setdefault(job.id, job) is not job:
                raise HclError(f"a second job has the id {shown(job.id)}", block.at)
        return list(jobs.values())
    except HclError as error:
        raise JobFileError(str(error), source=source, **_position(text, error.at)) from None
    except JobspecError as error:
        raise JobFileError(str(error), source=source, **_position(text, error.place)) from None


def read_api_json(data: object, *, source: str, warn: Callable[[str], None]) -> list[Job]:
    """The job in decoded JSON, bare or wrapped in "Job". An error's `path` leads into `data`."""

    def warn_at(message: str, place: Place) -> None:
        warn(located(_with_path(message, place), source))

    job, path = unwrap(data)
    for key, value in job.items() if isinstance(job, dict) else ():
        if str(key).lower() in ("payload", "dispatched") and value:
            warn_at("it is not honoured: dispatch the parent job instead", (*path, key))
    try:
        return [job_from_section(section_from_json(job, JOB, path), warn_at)]
    except JobspecError as error:
        refusal = JobFileError(_with_path(str(error), error.place), source=source)
        refusal.path = error.place if isinstance(error.place, tuple) else ()
        raise refusal from None


def read_accepted(data: object) -> tuple[Job, list[str]]:
    """A job that Nomad has accepted, so not held to Rota's limits, and its unknown keys."""
    unknown: set[str] = set()
    return unchecked_job(section_from_json(data, JOB, (), unknown)), sorted(unknown)


def _position(text: str, place: Place | None) -> dict[str, int]:
    if not isinstance(place, int):
        return {}
    return {"line": text.count("\n", 0, place) + 1, "column": place - text.rfind("\n", 0, place)}


def _with_path(message: str, place: Place) -> str:
    steps = [
        f"[{step}]" if isinstance(step, int) else f".{step if step.isalnum() else shown(step)}"
        for step in (place if isinstance(place, tuple) else ())
    ]
    return f"{''.join(steps).removeprefix('.')}: {message}" if steps else message
