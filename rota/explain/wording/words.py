"""Numbers, amounts, lists and times as they appear in sentences."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from rota.explain.wording.escaping import printable as printable
from rota.projections.model.resources import DISK, POOLED, Dimension

Names = Mapping[str, str]  # from allocations' ids to names like web.app[0]

# What a summary shows of a node's size. Disk is left out, as a node need not state any.
MAIN_RESOURCES = [each for each in POOLED if each is not DISK]

_LONGEST_QUOTE = 200


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], *, most: int = 4) -> str:
    """`a, b and c`, or for a long list `a, b, c and 7 more`."""
    words = [str(each) for each in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def tallied(counts: Mapping[str, int]) -> str:
    """`9,410 done, 50 running and 3 failed`"""
    return listed((f"{number:,} {word}" for word, number in counts.items()), most=len(counts))


def amount(number: object, resource: Dimension, *, named: bool = False) -> str:
    """`300 MB`. One with no unit is a bare number, or if `named` is like `500 cpu`."""
    return f"{number} {resource.unit or resource.word * named}".rstrip()


def duration(length: timedelta) -> str:
    """As job files spell it: `1h30m`."""
    minutes, seconds = divmod(round(length.total_seconds(), 3), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (seconds, "s"))
    return "".join(f"{number:g}{unit}" for number, unit in parts if number) or "0s"


def moment(time: datetime) -> str:
    """To the second, in a form that `--at` accepts."""
    return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def quoted(text: str) -> str:
    """A user's words, set apart from Rota's own."""
    more = "..." if len(text) > _LONGEST_QUOTE else ""
    return f'"{printable(text[:_LONGEST_QUOTE])}{more}"'


def saying(message: str) -> str:
    """The end of a sentence about something that may have come with a message."""
    return f": {quoted(message)}" if message else ""


def called(allocation: str, names: Names) -> str:
    """A name is shared by a whole line of replacements, so the id always goes with it."""
    return f"{names[allocation]} ({allocation})" if allocation in names else allocation
