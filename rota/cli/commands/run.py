"""`rota run` and `rota wait`."""

import asyncio
import math
import os
import re
import shlex
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from secrets import token_hex

import anyio

from rota.agent.waiting import first_of
from rota.cli.commands.logs import Tail
from rota.cli.opening import Cluster, is_remote, open_cluster, reader_of
from rota.cli.options import ADDRESS, Commands, add_caller, add_command, duration, positive
from rota.cli.output import complain, print_json, progress, say
from rota.cli.servers import is_url, server_urls
from rota.cli.watching import (
    Row,
    outcome_lines,
    outcome_of,
    standings,
    summaries,
    summary,
    warn_of_no_nodes,
)
from rota.eventstore import ArchivedError, RotaError
from rota.explain.wording.escaping import printable
from rota.projections.errors import ConflictError, InvalidInputError
from rota.projections.model.durations import format_duration
from rota.projections.model.jobs import WHOLE_DEVICE, DeviceRequest, Job
from rota.projections.model.policies import DelayFunction, Reschedule
from rota.projections.model.receipts import Receipt
from rota.scheduler.queries.outcome import Outcome

_JOB_FLAGS = [
    "cpu",
    "memory_mb",
    "count",
    "max_running",
    "time_limit",
    "queue",
    "priority",
    "after",
]
_TIMED_OUT = 124  # as timeout(1) exits
_QUIET_SECONDS, _ASK_SECONDS = 1.0, 3.0


def register(commands: Commands) -> None:
    parser = add_command(commands, "run", _run)
    parser.usage = "rota run STORE [OPTION...] -- COMMAND [ARG...]"
    parser.set_defaults(program=[])
    add = parser.add_argument
    add(
        "--name",
        help="the job's id. A job of that name runs again if it has ended, else it is refused",
    )
    add("--detach", action="store_true", help="print the job's id, and do not wait")
    add("--cpu", type=positive, default=100, help="a core is 1000; default: %(default)s")
    add(
        "--memory-mb",
        "--memory",
        type=_megabytes,
        default=300,
        metavar="MB",
        help="the memory that it holds, such as 4G; default: 300",
    )
    add("--gpus", type=_gpus, metavar="N", help="whole cards, or a share of one such as 0.5")
    add(
        "--count",
        type=positive,
        default=1,
        metavar="N",
        help="how many copies run, each with its $ROTA_ALLOC_INDEX",
    )
    add("--max-running", type=positive, metavar="N", help="how many copies run at a time")
    add("--time-limit", type=duration, metavar="DURATION", help="how long each run may take")
    add(
        "--retries",
        type=_retries,
        default=0,
        metavar="N",
        help="how often each copy runs again if it fails; default: 0",
    )
    add(
        "--retry-delay",
        type=duration,
        default="1s",
        metavar="DURATION",
        help="the wait before each retry; default: 1s",
    )
    add("--queue", default="default", help="the queue that it goes into; default: %(default)s")
    add("--priority", type=int, default=50, help="from 1 to 100; default: %(default)s")
    add(
        "--after",
        action="append",
        default=[],
        metavar="JOB",
        help="wait until this job has succeeded; repeatable",
    )
    help = "set a variable. A bare NAME passes this shell's value on"
    add("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help=help)
    where = parser.add_mutually_exclusive_group()
    help = "where it runs; default: here, if the store or the server is on this machine"
    where.add_argument("--workdir", metavar="DIR", type=Path, help=help)
    where.add_argument("--scratch", action="store_true", help="run in a new folder of its own")
    add_caller(parser, key=False)

    parser = add_command(commands, "wait", _wait)
    parser.add_argument("job", metavar="JOB")
    parser.add_argument(
        "--timeout",
        type=duration,
        metavar="DURATION",
        help="give up after this long, with status 124",
    )
    parser.add_argument("--results", action="store_true", help="put its results in the JSON")


async def _run(options: Namespace) -> int:
    """Run a command on the cluster, print its output, and exit with its status.

    The words after `--` reach the program as typed, with no shell. Its two streams arrive as one,
    and it gets no standard input. While nothing runs, the reason is printed on standard error.
    The job lives on if this command is interrupted. Work that is lost with its node is replaced
    whatever --retries says.

    rota run http://127.0.0.1:4747 -- python train.py --epochs 3
    rota run cluster.db --gpus 1 --memory 16G --time-limit 2h --name train -- ./train.sh
    """
    if not options.program:
        raise InvalidInputError("give the command after `--`, as in: rota run STORE -- sleep 5")
    job = _job(options)
    async with open_cluster(options, create=True) as cluster:
        before = await summaries(cluster, "jobs", id=job.id)
        receipt = await _submit(cluster, job, before["items"], options.actor)
        await warn_of_no_nodes(cluster)
        if options.detach:
            (print_json if options.json else say)(receipt if options.json else job.id)
            return 0
        if sys.stderr.isatty():
            complain(f"submitted the job {job.id}")
        tail = Tail(reader_of(cluster), as_json=options.json, is_several=options.count > 1)
        words = _naming(options, job.id)
        try:
            await first_of(tail.follow(job.id, after=before["position"]), _say_why(cluster, job.id))
            outcome = await outcome_of(cluster, job.id)
        except asyncio.CancelledError:  # Ctrl-C
            complain(f"{job.id} goes on. To stop it: rota stop {words}")
            complain(f"To attach again: rota logs {words} -f")
            raise
        except RotaError as error:
            complain(f"{error}. The job was submitted; to attach again: rota logs {words} -f")
            return 2
    if options.json:
        print_json(outcome, indent=None)
    elif outcome.status != "succeeded":
        for line in outcome_lines(outcome):
            complain(line)
    return _exit_status(outcome)


def _job(options: Namespace) -> Job:
    """An agent fills in `${NAME}` once, so a `$` that it fills in keeps what follows as typed."""

    def verbatim(text: str) -> str:
        return text.replace("${", "${ROTA_META_dollar}{")

    command, *arguments = map(verbatim, options.program)
    config = {"command": command, "args": arguments, "work_dir": verbatim(_folder(options))}
    stem = re.sub(r"[^\w.]+", "-", Path(options.program[0]).name).strip("-")[:40] or "job"
    retries = Reschedule(
        attempts="unlimited" if options.retries else 0,
        max_total=options.retries or None,
        delay=options.retry_delay,
        delay_function=DelayFunction.CONSTANT,
    )
    return Job.single(
        options.name or f"{stem}-{token_hex(4)}",
        type="batch",
        driver="raw_exec",
        config=config,
        env={name: verbatim(value) for name, value in map(_variable, options.env)},
        # The same command under the same name must make a new version, to run again.
        meta={"dollar": "$", "submission": token_hex(8)},
        devices=[options.gpus] if options.gpus else [],
        reschedule=retries,
        **{name: getattr(options, name) for name in _JOB_FLAGS},
    )


def _folder(options: Namespace) -> str:
    if options.workdir is not None:
        return str(options.workdir.absolute())
    return os.getcwd() if _is_on_this_machine(options.store) and not options.scratch else ""


def _is_on_this_machine(store: str) -> bool:
    if not is_url(store):
        return "://" not in store
    from rota.client.address import is_loopback

    return is_loopback(server_urls(store)[0])


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals or name in os.environ):
        raise InvalidInputError(f"--env {name}: it is not set here, so give {name}=VALUE")
    return name, value if equals else os.environ[name]


async def _submit(cluster: Cluster, job: Job, namesakes: list[Row], actor: str) -> Receipt:
    """A job of that name is replaced only if it has ended, and nobody was quicker."""
    if any(each["outcome"] is None for each in namesakes):
        raise ConflictError(f"job {job.id!r} has not ended; wait for it, or stop it first")
    version = namesakes[0]["version"] if namesakes else None
    return await cluster.submit(job, if_version=version, actor=actor)


async def _say_why(cluster: Cluster, job: str) -> None:
    """Whenever nothing of it runs, and the cause is a new one."""
    told: set[str] = set()
    await anyio.sleep(_QUIET_SECONDS)
    while True:
        row = await summary(cluster, "jobs", job)
        if row and not (row["outcome"] or row["running"] or row["pending"]):
            try:
                answer = await reader_of(cluster).why(f"job:{job}", steps=1)
                sentences = [answer.summary, *(each.sentence for each in answer.findings)]
            except ArchivedError:
                sentences = [f"{job} is waiting; `rota why` needs the archive", *row["shortfalls"]]
            if row["is_evaluating"] and not is_remote(cluster):
                sentences.append("this command schedules nothing; is `rota serve` on this store?")
            for sentence in dict.fromkeys(sentences):
                if sentence not in told:
                    complain(sentence)
            told = set(sentences)
        await anyio.sleep(_ASK_SECONDS)


def _naming(options: Namespace, job: str) -> str:
    """The words with which another command finds the job."""
    store = [options.store] * (options.store != os.environ.get(ADDRESS))
    if store and "://" in options.store and not is_url(options.store):
        store = ["STORE"]  # a database's URL may hold a password
    return shlex.join([*store, job, *["--ca-cert", options.ca_cert] * bool(options.ca_cert)])


def _exit_status(outcome: Outcome) -> int:
    """That of the first index that failed with one."""
    if outcome.status == "succeeded":
        return 0
    codes = (each.exit_code or 0 for each in outcome.failures.values())
    return next((code for code in codes if 0 < code < 256), 1)


async def _wait(options: Namespace) -> int:
    """Wait until a job ends. Exit with 0 if it succeeded, and with 1 if it failed or was stopped.

    rota wait cluster.db train --timeout 1h
    """
    seconds = None if options.timeout is None else options.timeout.total_seconds()
    async with open_cluster(options) as cluster:
        with anyio.move_on_after(seconds) as scope, progress(printable(options.job)) as report:
            await _until_ended(cluster, options.job, report)
        row = await summary(cluster, "jobs", options.job)
        if row and not row["outcome"] and scope.cancelled_caught:
            complain(f"{options.job} has not ended within {format_duration(options.timeout)}")
            return _TIMED_OUT
        outcome = await outcome_of(cluster, options.job, results=options.results)
    if options.json:
        print_json(outcome)
    else:
        for line in outcome_lines(outcome):
            say(line)
    return 0 if outcome.status == "succeeded" else 1


async def _until_ended(cluster: Cluster, job: str, report: Callable[[int, int], None]) -> None:
    if not sys.stderr.isatty():
        await outcome_of(cluster, job)
        return
    async for row in standings(cluster, "jobs", job):
        if row["outcome"]:
            return
        done = row["done"] + row["failed"]
        report(done, row["count"] or done + row["running"] + row["pending"])


def _retries(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _megabytes(text: str) -> int:
    """A number of MB, or of GB with `G` behind it."""
    if not (match := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(?:([MG])I?B?)?", text.upper())):
        raise ArgumentTypeError(f"{text!r} is not a size such as 512, 512M or 4G")
    return math.ceil(float(match[1]) * (1024 if match[2] == "G" else 1))


def _gpus(text: str) -> DeviceRequest | None:
    if re.fullmatch(r"0?\.[0-9]{1,3}", text):
        return DeviceRequest("gpu", share=round(float(text) * WHOLE_DEVICE))
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is neither a count nor a share such as 0.25")
    return DeviceRequest("gpu", count=int(text)) if int(text) else None
