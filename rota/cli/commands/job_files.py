"""`rota inspect`, `rota submit` and `rota plan`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from rota.cli.opening import Cluster, open_cluster, open_history
from rota.cli.options import Commands, add_caller, add_command, pair
from rota.cli.output import print_json, print_table, say, warn
from rota.cli.servers import is_url
from rota.cli.watching import (
    Row,
    follow_deployment,
    summary,
    until_evaluated,
    warn_of_no_nodes,
)
from rota.explain.views import allocation_json
from rota.explain.wording.sentences import shortfall_sentence
from rota.jobfiles import load_jobs
from rota.projections.model.jobs import Job
from rota.projections.model.receipts import Receipt
from rota.projections.reading.log_reader import store_of
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.commands.recalling import recall
from rota.scheduler.queries.preview import Preview, preview_in_turn

_RETIRED: Row = {"version": None, "status": "dead", "unplaced": {}, "shortfalls": []}
_WAITS = {
    "waits_for_job": "wait for another job",
    "waits_for_time": "wait for its start time",
    "waits_for_key": "wait for its concurrency key",
}
_CHANGES = {"placed": "place", "updated": "update", "stopped": "stop", "preempted": "preempt"}


def register(commands: Commands) -> None:
    _add_job_file(add_command(commands, "inspect", _inspect, store=False))
    parser = _add_job_file(add_command(commands, "submit", _submit))
    add_caller(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--detach", action="store_true", help="only record the jobs, and leave them to a service")
    add("--watch", action="store_true", help="follow the deployments; exit with 1 if one fails")
    _add_job_file(add_command(commands, "plan", _plan))


def _add_job_file(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("jobfile", metavar="JOBFILE", type=Path, help="HCL, JSON or YAML")
    parser.add_argument(
        "--var", metavar="NAME=VALUE", type=pair, action="append", help="set an HCL variable"
    )
    parser.add_argument("--allow-files", action="store_true", help="let it read files beside it")
    return parser


def _load(options: Namespace) -> list[Job]:
    variables = dict(options.var or ())
    return load_jobs(
        options.jobfile, variables=variables, allow_files=options.allow_files, on_warning=warn
    )


async def _inspect(options: Namespace) -> None:
    """Show what Rota reads from a job file.

    With --json, a job has `id`, `type`, `priority`, `datacenters`, `pool`, `queue`,
    `queue_priority`, `priority_class`, `preemptible`, `preemption_retry`, `gang` and `groups`.
    `preemption_retry` has `enabled`, `max_retries` and `delay_s`, where null is left to the
    platform. A group has `name`, `count`, `cpu`, `cores` if any, `memory_mb`, `devices`,
    `static_ports`, `dynamic_ports` and `reschedule`.

    rota inspect web.nomad.hcl --var image=v2
    """
    from rota.jobfiles.summary import summarize

    summaries = [summarize(job) for job in _load(options)]
    if options.json:
        print_json(summaries)
        return
    headings = ("Job", "Type", "Priority", "Group", "Count", "Cpu", "Memory", "Ports", "Reschedule")
    print_table(headings, (_row(job, group) for job in summaries for group in job["groups"]))


def _row(job: dict[str, Any], group: dict[str, Any]) -> list[object]:
    static = (f"{label}={port}" for label, port in group["static_ports"].items())
    ports = ", ".join([*static, *group["dynamic_ports"]]) or None
    cpu = f"{group['cpu']} + {group['cores']} cores" if "cores" in group else group["cpu"]
    sizes = [group["count"], cpu, f"{group['memory_mb']} MB", ports]
    return [job["id"], job["type"], job["priority"], group["name"], *sizes, _retries(group)]


def _retries(group: dict[str, Any]) -> str:
    policy = group["reschedule"]
    if policy is None or not (policy["unlimited"] or policy["attempts"]):
        return "never"
    limit = (
        "unlimited" if policy["unlimited"] else f"{policy['attempts']} in {policy['interval_s']}s"
    )
    return f"{limit}, {policy['delay_function']} from {policy['delay_s']}s"


async def _submit(options: Namespace) -> int:
    """Submit a file's jobs, all or none, and wait until they are placed or blocked.

    rota submit cluster.db web.nomad.hcl --var image=v2 --watch
    """
    jobs = _load(options)
    async with open_cluster(options, lead=not options.detach, create=True) as cluster:
        receipts = await _submit_jobs(cluster, jobs, options)
        if not options.detach:
            await until_evaluated(cluster, [job.id for job in jobs])
        await warn_of_no_nodes(cluster)
        rows = [await summary(cluster, "jobs", job.id) or _RETIRED for job in jobs]
        _print_submitted(list(zip(receipts, rows, strict=True)), options)
        sys.stdout.flush()
        endings = [await follow_deployment(cluster, each) for each in receipts if options.watch]
    return int(any(each not in (None, "successful") for each in endings))


async def _submit_jobs(cluster: Cluster, jobs: list[Job], options: Namespace) -> list[Receipt]:
    """A receipt for each, though several go in as one commit."""
    caller = {"actor": options.actor, "key": options.key}
    if len(jobs) == 1:
        return [await cluster.submit(jobs[0], **caller)]

    async def versions() -> list[int | None]:
        return [(await summary(cluster, "jobs", job.id) or _RETIRED)["version"] for job in jobs]

    before, whole = await versions(), await cluster.submit_all(jobs, **caller)
    return [
        Receipt(whole.position, whole.changed and old != new, job.id, new)
        for job, old, new in zip(jobs, before, await versions(), strict=True)
    ]


def _print_submitted(jobs: list[tuple[Receipt, Row]], options: Namespace) -> None:
    if options.json:
        print_json([asdict(r) | {k: row[k] for k in ("status", "unplaced")} for r, row in jobs])
        return
    for receipt, row in jobs:
        what = "submitted as" if receipt.changed else "unchanged at"
        say(f"{receipt.job}: {what} version {receipt.version}, {row['status']}")
        for sentence in row["shortfalls"]:
            say(f"  {sentence}")


async def _plan(options: Namespace) -> None:
    """Show what submitting a file's jobs would place, stop and preempt. Append nothing.

    rota plan cluster.db web.yaml
    """
    jobs = _load(options)
    previews = await (_plan_remotely if is_url(options.store) else _plan_in_turn)(options, jobs)
    if options.json:
        print_json([_preview_json(each) for each in previews])
        return
    for preview in previews:
        _print_preview(preview)


async def _plan_in_turn(options: Namespace, jobs: list[Job]) -> list[Preview]:
    async with open_history(options, secrets=True) as history:
        state, now, store = await history.state_at(), datetime.now(UTC), store_of(history)
        recalled = await recall(store, state, jobs)
        return await preview_in_turn(state, jobs, BuiltinScheduler(), now, store.salt, recalled)


async def _plan_remotely(options: Namespace, jobs: list[Job]) -> list[Preview]:
    """Planning here takes the store's salt. A team's token lacks it, so the server plans for it."""
    from rota.client import AccessError

    with suppress(AccessError):
        return await _plan_in_turn(options, jobs)
    async with open_cluster(options) as cluster:
        previews = [await cluster.plan(job) for job in jobs]
    if len(jobs) > 1:
        warn("each job was planned by itself; only an admin's token plans them together")
    return previews


def _preview_json(preview: Preview) -> dict[str, Any]:
    changes = {kind: [allocation_json(a) for a in getattr(preview, kind)] for kind in _CHANGES}
    return {**asdict(preview), **changes}


def _print_preview(preview: Preview) -> None:
    what = "would become" if preview.changed else "is unchanged at"
    say(f"{preview.job} {what} version {preview.version}")
    rows = [
        (verb, a.name, a.node) for kind, verb in _CHANGES.items() for a in getattr(preview, kind)
    ]
    if rows:
        print_table(("Change", "Allocation", "Node"), rows)
    for shortfall in preview.unplaced:
        say(shortfall_sentence(shortfall))
    if code := preview.not_planned:
        say(f"It would {_WAITS.get(code, f'be given up ({code})')}, so nothing is placed.")
