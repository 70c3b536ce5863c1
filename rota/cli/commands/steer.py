"""The commands that make one call on a job or a node, and say what came of it."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from rota.cli.opening import is_remote, open_cluster
from rota.cli.options import Commands, Run, add_caller, add_command, duration, pair
from rota.cli.output import complain, print_json, say, warn
from rota.cli.watching import PATIENCE_SECONDS, standings
from rota.projections.errors import ConflictError, InvalidInputError, NotSettledError
from rota.projections.model.receipts import Receipt
from rota.scheduler.commands.nodes import DRAIN_DEADLINE


def register(commands: Commands) -> None:
    def add(name: str, run: Run, subject: str, *, schedules: bool = True) -> ArgumentParser:
        parser = add_command(commands, name, run)
        parser.add_argument(subject, metavar=subject.upper())
        add_caller(parser)
        parser.set_defaults(detach=not schedules)
        if schedules:
            help = "on a file, only record it, and leave the scheduling to a service"
            parser.add_argument("--detach", action="store_true", help=help)
        return parser

    _add_if_version(add("stop", _stop, "job", schedules=False))

    parser = _add_if_version(add("scale", _scale, "job"))
    parser.add_argument("group", metavar="GROUP")
    parser.add_argument("count", metavar="N", type=int)

    parser = _add_if_version(add("revert", _revert, "job"))
    parser.add_argument("version", metavar="VERSION", type=int)

    parser = add("promote", _promote, "job")
    parser.add_argument("--group", action="append", help="only this group; repeatable")

    parser = add("retry", _retry, "job")
    parser.add_argument("--spec", metavar="JOBFILE", type=Path, help="a mended spec of the job")

    parser = add("evaluate", _evaluate, "job")
    help = "replace its failures despite their delay and limit"
    parser.add_argument("--force-reschedule", action="store_true", help=help)

    add("launch", _launch, "job")

    parser = add("dispatch", _dispatch, "job")
    parser.add_argument(
        "--meta",
        metavar="KEY=VALUE",
        type=pair,
        action="append",
        default=[],
        help="set a key of its meta; repeatable",
    )
    payload = parser.add_mutually_exclusive_group()
    payload.add_argument("--payload", metavar="TEXT", help="the child's payload")
    payload.add_argument("--payload-file", metavar="FILE", help="UTF-8 text, or - for stdin")

    parser = add("redact", _redact, "job", schedules=False)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask, even on a terminal")

    add("cordon", _cordon, "node", schedules=False)
    add("uncordon", _uncordon, "node")

    parser = add("drain", _drain, "node")
    how = parser.add_mutually_exclusive_group()
    help = "stop what is left after this long; default: 1h"
    how.add_argument(
        "--deadline", metavar="DURATION", type=duration, default=DRAIN_DEADLINE, help=help
    )
    how.add_argument("--no-deadline", action="store_true", help="stop nothing by force")
    how.add_argument("--cancel", action="store_true", help="end the drain, and take work again")
    parser.add_argument("--ignore-system-jobs", action="store_true", help="let them run on")
    parser.add_argument("--wait", action="store_true", help="return once the node is empty")


def _add_if_version(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--if-version", type=int, metavar="N", help="refuse at any other version")
    return parser


async def _stop(options: Namespace) -> None:
    """Stop all of a job. The children of a periodic or parameterized one run on.

    rota stop cluster.db web
    """
    receipt = await _call(options, "stop_job", options.job, if_version=options.if_version)
    _tell(options, receipt, "is stopped", "was stopped already")


async def _scale(options: Namespace) -> None:
    """Make a new version of a job, with another count for one group.

    rota scale cluster.db web app 5
    """
    group, count = options.group, options.count
    receipt = await _call(
        options, "scale", options.job, group, count, if_version=options.if_version
    )
    size = f"has {count} of {group}"
    _tell(options, receipt, f"{size} at version {receipt.version}", f"{size} already")


async def _revert(options: Namespace) -> None:
    """Submit an earlier version of a job as a new one.

    rota revert cluster.db web 3
    """
    old = options.version
    receipt = await _call(options, "revert", options.job, old, if_version=options.if_version)
    spec = f"has the spec of version {old}"
    _tell(options, receipt, f"{spec}, as version {receipt.version}", f"{spec} already")


async def _promote(options: Namespace) -> None:
    """Accept a deployment's canaries, so that the rest of the job is updated.

    rota promote cluster.db web --group app
    """
    receipt = await _call(options, "promote", options.job, groups=options.group)
    _tell(options, receipt, "has its canaries promoted", "has no canaries to promote")


async def _retry(options: Namespace) -> None:
    """Run again what did not succeed of a job, and revive the jobs that waited for it.

    rota retry cluster.db resize --spec mended.yaml
    """
    spec = None
    if options.spec is not None:
        from rota.jobfiles import load_jobs

        jobs = load_jobs(options.spec, on_warning=warn)
        if (spec := next((each for each in jobs if each.id == options.job), None)) is None:
            raise InvalidInputError(f"{options.spec} holds no job {options.job!r}")
    receipt = await _call(options, "retry", options.job, spec)
    _tell(options, receipt, "runs again what did not succeed", "has nothing to run again")


async def _evaluate(options: Namespace) -> None:
    """Have the scheduler look at a job now, and fill its vacant places.

    rota evaluate cluster.db web
    """
    force = options.force_reschedule
    receipt = await _call(options, "evaluate", options.job, force_reschedule=force)
    _tell(options, receipt, "is evaluated again", "needs no new evaluation")


async def _launch(options: Namespace) -> None:
    """Launch a child of a periodic job now, and print its id.

    rota launch cluster.db nightly
    """
    _tell_child(options, await _call(options, "launch", options.job))


async def _dispatch(options: Namespace) -> None:
    """Launch a child of a parameterized job, and print its id.

    rota dispatch cluster.db transcode --meta input=a.mp4 --payload-file settings.json
    """
    payload = options.payload if options.payload_file is None else _text(options.payload_file)
    meta = dict(options.meta)
    _tell_child(options, await _call(options, "dispatch", options.job, payload=payload, meta=meta))


async def _redact(options: Namespace) -> int:
    """Erase a job's config, env, payload, results and output for good, and its children's.

    rota redact cluster.db report
    """
    if sys.stdin.isatty() and not options.yes:
        question = f"Erase all that {options.job!r} carries and printed, for good? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            complain("nothing was erased")
            return 1
    receipt = await _call(options, "redact", options.job)
    _tell(options, receipt, "is redacted", "was redacted already")
    return 0


async def _cordon(options: Namespace) -> None:
    """Give a node no more work. It keeps what it has.

    rota cordon cluster.db n1
    """
    receipt = await _call(options, "set_eligible", options.node, False)
    _tell(options, receipt, "takes no more work", "was cordoned already")


async def _uncordon(options: Namespace) -> None:
    """Let a node take work again, after a cordon or a drain.

    rota uncordon cluster.db n1
    """
    receipt = await _call(options, "set_eligible", options.node, True)
    _tell(options, receipt, "takes work again", "was not cordoned")


async def _drain(options: Namespace) -> None:
    """Move a node's work to other nodes. It stays cordoned afterwards.

    rota drain cluster.db n1 --deadline 10m --wait
    """
    if options.cancel:
        receipt = await _call(options, "cancel_drain", options.node)
        _tell(options, receipt, "takes work again", "was not draining")
        return
    deadline = None if options.no_deadline else options.deadline
    terms = {"deadline": deadline, "ignore_system_jobs": options.ignore_system_jobs}
    receipt = await _call(options, "drain", options.node, **terms)
    if options.wait:
        async with open_cluster(options) as cluster:
            async for node in standings(cluster, "nodes", options.node):
                has_left = options.ignore_system_jobs or not node["allocations"]
                if node["restriction"] is None:
                    raise ConflictError(f"the drain of {options.node!r} was cancelled")
                if node["restriction"] != "draining" and has_left:
                    break
    standing = "is drained" if options.wait else "is draining"
    _tell(options, receipt, standing, standing)


async def _call(options: Namespace, method: str, *arguments: Any, **more: Any) -> Receipt:
    """On a file that no service leads, this process sees to what follows from the call."""
    async with open_cluster(options, lead=not options.detach) as cluster:
        call = getattr(cluster, method)
        receipt: Receipt = await call(*arguments, **more, actor=options.actor, key=options.key)
        if not is_remote(cluster) and cluster.is_leader:
            with suppress(NotSettledError):  # other processes keep it busy
                await cluster.settle(timeout=PATIENCE_SECONDS)
    return receipt


def _tell(options: Namespace, receipt: Receipt, changed: str, unchanged: str) -> None:
    if options.json:
        print_json(receipt)
    else:
        subject = options.job if "job" in options else options.node
        say(f"{subject} {changed if receipt.changed else unchanged}")


def _tell_child(options: Namespace, receipt: Receipt) -> None:
    (print_json if options.json else say)(receipt if options.json else receipt.job)


def _text(file: str) -> str:
    try:
        content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{file}: is not UTF-8 text") from None
