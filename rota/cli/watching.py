"""Following work from outside: a job's standing, its deployment, and how it ends."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import anyio
from msgspec.structs import replace

from rota.cli.opening import Cluster, is_remote, reader_of
from rota.cli.output import complain, warn
from rota.explain.wording.words import saying
from rota.projections import events
from rota.projections.model.receipts import Receipt
from rota.scheduler.queries.outcome import Outcome

Row = dict[str, Any]

PATIENCE_SECONDS = 60
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.01, 0.5
_MOST_FAILURES = 10
_CREATED_EMPTY = "a missing store is created empty"


async def summaries(cluster: Cluster, table: str, **filters: Any) -> Row:
    if is_remote(cluster):
        return await cluster.summaries(table, **filters)
    from rota.explain.questions.summaries import SUMMARIES

    return SUMMARIES[table](await cluster.refresh(), **filters)


async def summary(cluster: Cluster, table: str, id: str) -> Row | None:
    """A row of `rota jobs` or `rota nodes`, or None for what has left the state."""
    return next(iter((await summaries(cluster, table, id=id))["items"]), None)


async def standings(cluster: Cluster, table: str, id: str) -> AsyncIterator[Row]:
    """The row again and again, for as long as there is one."""
    rest = _FIRST_REST_SECONDS
    while row := await summary(cluster, table, id):
        yield row
        await anyio.sleep(rest := min(2 * rest, _LONGEST_REST_SECONDS))


async def warn_of_no_nodes(cluster: Cluster) -> None:
    if not (await summaries(cluster, "nodes", limit=1))["total"]:
        hint = "`rota agent` adds one" if is_remote(cluster) else _CREATED_EMPTY
        warn(f"the store has no nodes to place work on ({hint})")


async def until_evaluated(cluster: Cluster, jobs: Sequence[str]) -> None:
    """Beside a busy service the engine never settles, so only these jobs are waited for."""
    with anyio.move_on_after(PATIENCE_SECONDS):
        for job in jobs:
            async for row in standings(cluster, "jobs", job):
                if not row["is_evaluating"]:
                    break
        return
    warn(f"the jobs are recorded, but were not evaluated within {PATIENCE_SECONDS} s")


async def follow_deployment(cluster: Cluster, receipt: Receipt) -> str | None:
    """Tell of each step of that version's deployment. It returns how that ended, if it had one."""
    job, told, own = str(receipt.job), set(), None
    async for row in standings(cluster, "jobs", job):
        deployment = row["deployment"] or {}
        is_own = deployment.get("version") == receipt.version
        own = deployment if is_own else own
        lines = [*map(_progress, deployment["groups"] if is_own else ()), *row["shortfalls"]]
        for line in lines:
            if line not in told:
                complain(f"{job}: {line}")
        told = set(lines)
        is_to_come = not is_own and row["version"] == receipt.version and row["is_evaluating"]
        if not (is_to_come or (is_own and deployment["status"] == "running")):
            break
    if own is None or own["status"] == "running":  # a revert or a newer version took its place
        own = await _ending(cluster, receipt, own and own["id"])
    if own is None:
        complain(f"{job}: version {receipt.version} has no deployment to follow")
        return None
    complain(f"{job}: deployment {own['id']} ended as {own['status']} ({own['reason']})")
    return str(own["status"])


def _progress(group: Row) -> str:
    line = f"{group['group']} has {group['healthy']} of {group['desired']} healthy"
    if group["unhealthy"]:
        line += f", and {group['unhealthy']} unhealthy"
    if not group["promoted"] and group["healthy"] >= group["canaries"] > 0:
        line += "; its canaries wait for `rota promote`"
    return line


async def _ending(cluster: Cluster, receipt: Receipt, id: object) -> Row | None:
    kinds = ["DeploymentStarted", "DeploymentEnded"]
    records = reader_of(cluster).records(job=receipt.job, after=receipt.position, types=kinds)
    async for record in records:
        match record.event:
            case events.DeploymentStarted() as event if event.version == receipt.version:
                id = event.deployment
            case events.DeploymentEnded() as event if event.deployment == id:
                return {"id": id, "status": event.status, "reason": event.reason}
    return None


async def outcome_of(cluster: Cluster, job: str, *, results: bool = False) -> Outcome:
    """Results are for admins, so a server is asked for them only if they are wanted."""
    if is_remote(cluster):
        return await cluster.wait(job, results=results)
    outcome = await cluster.wait(job)
    return outcome if results else replace(outcome, results={})


def outcome_lines(outcome: Outcome) -> list[str]:
    if outcome.status == "succeeded":
        return [f"{outcome.job} succeeded"]
    verb = "was stopped" if outcome.status == "stopped" else "failed"
    failures = [
        f"  {name} ({each.allocation}): {each.reason}{saying(each.message)}"
        for name, each in outcome.failures.items()
    ]
    if (more := len(failures) - _MOST_FAILURES) > 0:
        failures[_MOST_FAILURES:] = [f"  and {more:,} more; see `rota runs`"]
    message = "" if failures else saying(outcome.message)  # it would repeat one of theirs
    return [f"{outcome.job} {verb} ({outcome.reason}){message}", *failures]
