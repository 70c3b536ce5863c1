"""`rota usage`: who held how much of the cluster over a period."""

import csv
import sys
from argparse import Namespace

from msgspec.structs import astuple

from rota.cli.opening import open_history
from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, print_table, progress, say, warn
from rota.explain.lookup.points import FORMS
from rota.explain.results import By, Usage, UsageRow
from rota.explain.wording.escaping import printable
from rota.projections.errors import InvalidInputError

_HEADINGS = (
    *("Runs", "Cpu h", "Memory GB h", "GPU h", "Mean wait", "Longest", "Waiting"),
    *("Failed", "Preempted", "Lost cpu h", "Lost GPU h"),
)


def register(commands: Commands) -> None:
    parser = add_command(commands, "usage", _usage)
    parser.add_argument(
        "--by",
        choices=[each.value for each in By],
        default=By.QUEUE.value,
        help="what a row stands for; default: %(default)s",
    )
    parser.add_argument("--queue", help="only what ran or waited in this queue")
    parser.add_argument("--after", "--from", metavar="WHEN", help=f"start past {FORMS}")
    parser.add_argument("--until", metavar="WHEN", help="where to stop; else at the last event")
    parser.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")


async def _usage(options: Namespace) -> None:
    """Add up the cpu, memory and GPU hours, the waits and the lost work of a period.

    rota usage rota.db --after 2026-03-02 --until 2026-03-09
    rota usage rota.db --by job --queue ml --after "7d ago" --until now --csv
    """
    if options.csv and options.json:
        raise InvalidInputError("give --csv or --json, and not both")
    period = {"after": options.after, "until": options.until}
    async with open_history(options) as history:
        with progress("Reading the period") as report:
            usage = await history.usage(options.by, **period, queue=options.queue, progress=report)
    for gap in usage.gaps:
        warn(gap.sentence)
    (_print_csv if options.csv else print_json if options.json else _print_table)(usage)


def _print_table(usage: Usage) -> None:
    if usage.after is None or usage.until is None:
        say("The log is empty.")
        return
    say(f"From {usage.after:%Y-%m-%d %H:%M:%S} to {usage.until:%Y-%m-%d %H:%M:%S} UTC")
    print_table((usage.by.title(), *_HEADINGS), map(_cells, (*usage.rows, usage.total)))


def _cells(row: UsageRow) -> list[object]:
    held = (row.cpu_hours, row.memory_gb_hours, row.gpu_hours)
    lost_cpu = row.failed_cpu_hours + row.preempted_cpu_hours
    lost_gpu = row.failed_gpu_hours + row.preempted_gpu_hours
    return [
        row.name,
        row.runs,
        *(f"{hours:,.2f}" for hours in held),
        *map(_clock_time, (row.wait_mean_seconds, row.wait_max_seconds)),
        row.waiting,
        row.failures,
        row.preemptions,
        *(f"{hours:,.2f}" for hours in (lost_cpu, lost_gpu)),
    ]


def _clock_time(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _print_csv(usage: Usage) -> None:
    """It has no total, so that its columns can be summed."""
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow((usage.by, *UsageRow.__struct_fields__[1:]))
    writer.writerows((_as_text(row.name), *astuple(row)[1:]) for row in usage.rows)


def _as_text(name: str) -> str:
    """A spreadsheet reads a cell as a formula, a number or a date, unless it starts like a word."""
    return printable(name if name[:1].isalpha() else f"'{name}")
