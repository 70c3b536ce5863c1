"""`rota state`, `log`, `diff`, `why`, `runs` and `bisect`: reading a store's past."""

import pkgutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from typing import Any

from rota.cli.commands import explore_text as text
from rota.cli.opening import is_remote, open_history, open_reader
from rota.cli.options import Commands, add_command, loading
from rota.cli.output import print_json, progress, say, warn
from rota.engine import History
from rota.explain import views
from rota.explain.lookup.children import records_with_children
from rota.explain.lookup.points import FORMS, bound, range_of
from rota.explain.lookup.recording import node_by_prefix
from rota.explain.lookup.records import last_position, name_of
from rota.explain.lookup.subjects import find_allocation
from rota.explain.narrator import Narrator
from rota.explain.questions.conditions import Predicate, is_plain_function
from rota.explain.results import STEPS
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.events import JobRetired, NodeRemoved
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.projections.reading.records import Record
from rota.scheduler.user_code import only_exceptions

_MOST_GAPS = 3


def register(commands: Commands) -> None:
    parser = add_command(commands, "state", _state)
    _add_at(parser)
    _add_scope(parser)

    parser = add_command(commands, "log", _log)
    _add_scope(parser)
    _add_range(parser)
    parser.add_argument("--allocation", help="only this id, or all that had a name like web.app[0]")
    parser.add_argument("--type", action="append", help="only events of this type; repeatable")
    parser.add_argument("--actor", help="only what this actor did")
    parser.add_argument("--last", type=int, metavar="N", help="only the last N that match")
    parser.add_argument("-f", "--follow", action="store_true", help="wait for new events")

    parser = add_command(commands, "diff", _diff)
    parser.add_argument("before", metavar="WHEN", help=FORMS)
    parser.add_argument("after", metavar="WHEN", nargs="?", help="by default, the end of the log")
    _add_scope(parser)

    parser = add_command(commands, "why", _why)
    parser.add_argument("name", metavar="NAME", help="a job, a node, a17 or web.app[0]")
    _add_at(parser)
    parser.add_argument("--not-on", metavar="NODE", help="say why it did not go to this node")
    parser.add_argument("--steps", type=int, default=STEPS, metavar="N", help="show up to N events")

    parser = add_command(commands, "runs", _runs)
    parser.add_argument("job", metavar="JOB")
    _add_at(parser)

    parser = add_command(commands, "bisect", _bisect)
    parser.add_argument("condition", metavar="MODULE:FUNCTION", help="a function of a state")
    _add_range(parser)
    parser.add_argument("--all", action="store_true", help="list every stretch in which it held")


def _add_at(parser: ArgumentParser) -> None:
    parser.add_argument("--at", metavar="WHEN", help=FORMS)


def _add_scope(parser: ArgumentParser) -> None:
    parser.add_argument("--job", help="only what concerns this job")
    parser.add_argument("--node", help="only what concerns this node")


def _add_range(parser: ArgumentParser) -> None:
    parser.add_argument("--after", metavar="WHEN", help=f"start past {FORMS}")
    parser.add_argument("--until", metavar="WHEN", help="end with this point")


async def _state(options: Namespace) -> None:
    """Show the whole state, now or at any past point.

    A batch job of more than 20 indexes is counted, and not listed. --json prints every field but
    the scheduler's bookkeeping, with digests for attachments.

    rota state cluster.db --at '15m ago' --job web
    """
    async with open_history(options) as history:
        state = await _reach(history, options.at)
        await _name_node(history, options)
        await _check_present(history, state, options)
        await _warn_of_gaps(history, state.position, state.position)
    if options.json:
        print_json(views.state_json(state, job=options.job, node=options.node))
    else:
        text.print_state(state, options.job, options.node)


async def _log(options: Namespace) -> None:
    """List events, oldest first.

    Filters combine. For a periodic or parameterized job, --job adds its children's outcomes and
    failures. With --json each event is one line, with its `position`, `time`, `type`, `actor`,
    `subjects`, `causes`, `ends_commit`, `hash`, `sentence` and `event`.

    rota log cluster.db --job web --last 20 -f
    """
    if options.last is not None and options.last < 0:
        raise InvalidInputError("--last must not be negative")
    async with open_history(options) as history:
        await _check_scope(history, options)
        await _warn_of_gaps(history, *await range_of(history, options.after, options.until))
        narrator = Narrator(history)
        async for record in _selected(history, options):
            sentence = await narrator.sentence(record)
            if options.json:
                print_json(views.record_json(record, sentence), indent=None)
            else:
                say(text.log_line(record, sentence))
            if options.follow:
                sys.stdout.flush()


async def _diff(options: Namespace) -> None:
    """Show what changed between two points, field by field.

    rota diff cluster.db '1h ago' now --node n1
    """
    async with open_history(options) as history:
        await _check_scope(history, options)
        before = (await _reach(history, options.before)).position
        after = (await _reach(history, options.after)).position
        diff = await history.diff(before, after, job=options.job, node=options.node)
        await _warn_of_gaps(history, *sorted((before, after)))
    (print_json if options.json else text.print_diff)(diff)


async def _why(options: Namespace) -> None:
    """Explain how a job, an allocation or a node came to stand as it does.

    rota why cluster.db web
    rota why cluster.db 'web.app[0]' --not-on n2
    """
    async with open_reader(options) as reader:
        at = options.at if is_remote(reader) else (await _reach(reader, options.at)).position
        answer = await reader.why(options.name, at=at, not_on=options.not_on, steps=options.steps)
    (print_json if options.json else text.print_explanation)(answer)


async def _runs(options: Namespace) -> None:
    """List every run that a job ever had, with its cause, outcome and budgets.

    rota runs cluster.db train
    """
    async with open_reader(options) as reader:
        runs = await reader.runs(options.job, at=options.at)
        if not is_remote(reader):  # no server runs on a recording
            await _warn_of_gaps(reader, 0, await reader.position_at(options.at))
    (print_json if options.json else text.print_runs)(runs)


async def _bisect(options: Namespace) -> None:
    """Find where a condition on the state became true.

    rota bisect cluster.db checks:is_short_of_replicas
    """
    holds, after, until = _load_condition(options.condition), options.after, options.until
    async with open_history(options) as history:
        if options.all:
            with progress("Scanning") as report:
                found = history.scan(holds, after=after, until=until, progress=report)
                spans = [span async for span in found]
            (print_json if options.json else text.print_spans)(spans)
            return
        with progress("Bisecting") as report:
            position = await history.bisect(holds, after=after, until=until, progress=report)
        record = await history.record(position) if position else None
        sentence = await Narrator(history).sentence(record) if record else ""
        if options.json:
            print_json(
                {"position": position, "record": record and views.record_json(record, sentence)}
            )
        elif position is None:
            say(
                "The condition is false at the end of the range; --all looks for earlier stretches."
            )
        elif record is None or position == await bound(history, after or 0):
            say(f"The condition is true at position {position} already, where the range begins.")
        else:
            say(f"It became true at position {position}: {sentence}")


async def _reach(history: History, at: str | None) -> State:
    """Replay to a point with a progress bar. The history keeps the state for the next question."""
    with progress("Replaying") as report:
        return await history.state_at(at, progress=report)


async def _warn_of_gaps(history: History, low: int, high: int) -> None:
    """Those of a recording of Nomad, as far as the log can be read."""
    low = min(high, max(low, await store_of(history).start()))
    gaps = await history.gaps(after=low, until=high)
    for gap in gaps[-_MOST_GAPS:]:
        warn(gap.sentence)
    if len(gaps) > _MOST_GAPS:
        warn(f"this touches {len(gaps):,} gaps in all, which `rota verify` lists")


async def _name_node(history: History, options: Namespace) -> None:
    """In a recording of Nomad, a node may be given by its id."""
    if node := options.node:
        options.node = await node_by_prefix(history, node, await history.position_at()) or node


async def _check_scope(history: History, options: Namespace) -> None:
    """A misspelt name would otherwise look like a quiet one. A follower may be early, though."""
    await _name_node(history, options)
    for kind in () if getattr(options, "follow", False) else ("job", "node"):
        name = getattr(options, kind)
        if name is not None and await anext(history.records(**{kind: name}), None) is None:
            raise NotFoundError(f"there is no {kind} {name!r} in the log")


async def _check_present(history: History, state: State, options: Namespace) -> None:
    """What has left the state can still be seen at an earlier point."""
    for kind, present, leaving, verb in (
        ("job", state.jobs, JobRetired, "retired"),
        ("node", state.nodes, NodeRemoved, "removed"),
    ):
        name = getattr(options, kind)
        if name is None or name in present:
            continue
        if position := await last_position(history, state.position, [leaving], **{kind: name}):
            gone = f"the {kind} {name!r} was {verb} at position {position}"
            raise NotFoundError(f"{gone}; to see it, add --at {position - 1}")


async def _selected(history: History, options: Namespace) -> AsyncIterator[Record]:
    after = options.after
    if options.last is not None:
        after = await bound(history, options.until)
        backwards = _matching(history, options, after=options.after, until=after, newest_first=True)
        for _ in range(options.last):
            if (record := await anext(backwards, None)) is None:
                break
            after = record.position - 1
    span = {"after": after, "until": options.until, "follow": options.follow}
    async for record in _matching(history, options, **span):
        yield record


async def _matching(history: History, options: Namespace, **span: Any) -> AsyncIterator[Record]:
    """An allocation's id is indexed. A name is shared by a line, and is found through its job."""
    job, node, id, name = options.job, options.node, None, None
    if options.allocation is not None:
        found = await find_allocation(history, options.allocation, await history.position_at())
        if found is None:
            raise NotFoundError(f"there is no allocation {options.allocation!r} in the log")
        if found.allocation.startswith(options.allocation):
            id = found.allocation
        else:
            job, name = job or found.job, name_of(found)
            node = node or (None if options.allocation == name else found.node)  # NAME@NODE
    types = options.type and [kind for each in options.type for kind in each.split(",")]
    filters = {"job": job, "node": node, "allocation": id, "actor": options.actor}
    async for record in records_with_children(history, **filters, types=types, **span):
        own = getattr(record.event, "allocation", "")
        if name is None or (await history.names([record])).get(own) == name:
            yield record


def _load_condition(name: str) -> Predicate:
    with loading("condition", name):
        function: Predicate = pkgutil.resolve_name(name)

    def condition(state: State) -> object:
        try:
            with only_exceptions():
                return function(state)
        except NotFoundError:
            raise
        except Exception as error:
            where = f"at position {state.position}"
            raise InvalidInputError(f"the condition {name!r} raised {error!r} {where}") from error

    return condition if is_plain_function(function) else function
