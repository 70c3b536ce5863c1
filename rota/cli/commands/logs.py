"""`rota logs`, and the following of a job's output that `rota run` shares."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import anyio

from rota.cli.opening import Reader, is_remote, open_history, open_reader
from rota.cli.options import Commands, add_command
from rota.cli.output import complain, print_json
from rota.eventstore import ArchivedError
from rota.explain.lookup.records import name_of
from rota.explain.results import Run
from rota.explain.wording.words import counted
from rota.projections import events
from rota.projections.errors import NotFoundError
from rota.projections.model.reasons import Reason

_POLL_SECONDS = 0.2
_LONGEST_LINE = 10_000
_NEWS = ["AllocationPlaced", "JobSubmitted", "JobRetried", "JobFinished", "JobRetired"]


def register(commands: Commands) -> None:
    parser = add_command(commands, "logs", _logs)
    parser.add_argument("name", metavar="NAME", help="a job, a17 or web.app[0]")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until it ends for good")
    parser.add_argument("--all", action="store_true", help="the earlier runs too")


async def _logs(options: Namespace) -> None:
    """Print what a job's or an allocation's latest runs wrote, with nothing escaped.

    With several runs, a heading on standard error names each. With --json, each piece is a line.

    rota logs cluster.db train -f
    rota logs cluster.db 'resize.main[7]' --all
    """
    async with open_reader(options) as reader:
        try:
            if job := await _job_named(reader, options.name):
                await _of_job(reader, job, options)
            else:
                await _of_allocation(reader, options)
        except ArchivedError:
            if options.all or not await _of_the_state(reader, options):
                raise


async def _of_the_state(reader: Reader, options: Namespace) -> bool:
    """A run's output stays in the store after its placement is archived."""
    async with open_history(options) as history:
        state = await history.state_at()
    name = options.name.removeprefix("job:").removeprefix("allocation:")
    current = (each for each in state.allocations() if each.replaced_by is None or each.id == name)
    runs = [each for each in current if name in (each.job, each.id, each.name)]
    if not runs:
        return False
    # A retry or a new version starts an index again, and replaces no allocation.
    newest = {each.name: each for each in sorted(runs, key=lambda each: each.position)}
    runs = [
        each
        for each in runs
        if each is (last := newest[each.name])
        or not (each.ended_at and each.ended_at <= last.placed_at)
    ]
    tail, job = Tail(reader, as_json=options.json, is_several=len(runs) > 1), runs[0].job
    for run in runs:
        tail.add(run.id, run.name, run.node)
    if options.follow and state.job(job).outcome is None:
        await tail.follow(job, after=state.position, line=None if name == job else runs[-1].id)
    else:
        await tail.read()
    return True


async def _job_named(reader: Reader, name: str) -> str | None:
    for job in dict.fromkeys((name, name.removeprefix("job:"))):
        if await anext(reader.records(job=job, types=["JobSubmitted"]), None):
            return job
    return None


async def _of_job(reader: Reader, job: str, options: Namespace) -> None:
    every = await reader.runs(job)
    runs = every if options.all else _latest(every)
    tail = Tail(reader, as_json=options.json, is_several=len(runs) > 1)
    for run in runs:
        tail.add(run.allocation, run.name, run.node)
    if options.follow:
        await tail.follow(job, after=max((e.position for e in every if e.job == job), default=0))
        return
    await tail.read()
    if not runs:
        complain(f"{job} has had no runs; see `rota why`")
    elif earlier := len(every) - len(runs):
        complain(f"left out {counted(earlier, 'earlier run')}; see --all")


async def _of_allocation(reader: Reader, options: Namespace) -> None:
    name = options.name.removeprefix("allocation:")
    try:
        id = (await reader.read_output(name, after=2**62)).allocation
    except NotFoundError:
        raise NotFoundError(f"there is no job or allocation {options.name!r}") from None
    record = await anext(reader.records(allocation=id, types=["AllocationPlaced"]))
    own = cast(events.AllocationPlaced, record.event)
    runs = await reader.runs(own.job) if options.all else []
    earlier = [run for run in runs if run.name == name_of(own) and run.position < record.position]
    tail = Tail(reader, as_json=options.json, is_several=bool(earlier))
    for run in earlier:
        tail.add(run.allocation, run.name, run.node)
    tail.add(id, name_of(own), own.node)
    await (tail.follow(own.job, after=record.position, line=id) if options.follow else tail.read())


def _latest(runs: Sequence[Run]) -> list[Run]:
    """Those that have no successor. A system job's runs share one name, and overlap in time."""
    newest = {run.name: run.position for run in runs}
    life = {run.job: run.life for run in runs}
    return [
        run
        for run in runs
        if run.life == life[run.job]
        and not (run.ended_position and run.ended_position < newest[run.name])
    ]


async def _end_of_log(reader: Reader, job: str) -> int:
    if is_remote(reader):
        return int((await reader.summaries("jobs", id=job))["position"])
    return await reader.position_at()


@dataclass
class _Source:
    id: str
    name: str
    node: str
    offset: int = 0
    unfinished: str = ""  # the start of a line, held back so that another run's cannot split it


class Tail:
    """Passes on what some runs write."""

    def __init__(self, reader: Reader, *, as_json: bool, is_several: bool) -> None:
        self._reader, self._as_json, self._is_several = reader, as_json, is_several
        self._open: list[_Source] = []
        self._last: _Source | None = None
        self._is_mid_line = False

    def add(self, id: str, name: str, node: str) -> None:
        self._open.append(_Source(id, name, node))

    async def read(self, *, is_last: bool = True) -> None:
        """What is new of each run that has not ended yet."""
        for source in list(self._open):
            output = await self._reader.read_output(source.id, after=source.offset)
            text, source.unfinished = source.unfinished + output.text, ""
            source.offset, end = output.offset, text.rfind("\n") + 1
            if output.has_ended:
                self._open.remove(source)
            elif len(self._open) > 1 and not is_last and len(text) - end < _LONGEST_LINE:
                text, source.unfinished = text[:end], text[end:]
            if text:
                self._write(source, text)

    async def follow(self, job: str, *, after: int, line: str | None = None) -> None:
        """With the runs placed past `after`, until the job ends.

        With `line`, only with those that take over from that allocation, until one succeeds.
        """
        is_over, kinds = False, _NEWS + ["AllocationCompleted"] * (line is not None)
        while True:
            end = await _end_of_log(self._reader, job)
            async for record in self._reader.records(job=job, after=after, types=kinds):
                after = record.position
                match record.event:
                    case events.JobEvent() as event if event.job != job:  # a child's
                        pass
                    case events.AllocationPlaced() as run if line in (None, run.replaces):
                        self.add(run.allocation, name_of(run), run.node)
                        line, is_over = line and run.allocation, False
                    case events.AllocationCompleted() as run if run.allocation == line:
                        is_over = is_over or run.reason == Reason.COMPLETED
                    case events.JobFinished() | events.JobRetired():
                        is_over = True
                    case events.JobSubmitted() | events.JobRetried() if line is None:
                        is_over = False
            after = max(after, end)  # or a quiet job's follower would fall behind a cut
            await self.read(is_last=False)
            if is_over and not self._open:
                return
            await anyio.sleep(_POLL_SECONDS)

    def _write(self, source: _Source, text: str) -> None:
        if self._as_json:
            print_json({"allocation": source.id, "name": source.name, "text": text}, indent=None)
        else:
            if source is not self._last and (self._is_several or self._last):
                print(end="\n" * self._is_mid_line, flush=True)
                complain(f"==> {source.name} ({source.id}) on {source.node}")
            sys.stdout.write(text)
        sys.stdout.flush()
        self._last, self._is_mid_line = source, not text.endswith("\n")
