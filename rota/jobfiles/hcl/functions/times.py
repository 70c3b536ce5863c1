"""Functions of RFC 3339 times. None reads the clock."""

import re
from datetime import datetime

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.values import Value, as_text, describe
from rota.projections.model.durations import parse_duration

_FIELD = re.compile(r"''|'((?:[^']|'')*+)'|([A-Za-z])\2*+")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)


def _as_time(value: Value) -> datetime:
    time = datetime.fromisoformat(as_text(value)[:100])
    if time.tzinfo is None:
        raise ValueError(f"{describe(value)} has no time zone")
    return time


def _timeadd(time: datetime, duration: str) -> str:
    later = time + parse_duration(duration, days=False)
    return later.isoformat(timespec="seconds").replace("+00:00", "Z")


def _fields(time: datetime) -> dict[str, str]:
    """Names come from tables, since `strftime` follows the host's locale."""
    day, month, offset = _DAYS[time.weekday()], _MONTHS[time.month - 1], time.isoformat()[-6:]
    numbers = {"M": time.month, "D": time.day, "m": time.minute, "s": time.second}
    numbers |= {"h": time.hour, "H": time.hour % 12 or 12}
    half, compact, is_utc = (
        "AP"[time.hour // 12] + "M",
        offset.replace(":", ""),
        not time.utcoffset(),
    )
    return {
        **{letter: str(value) for letter, value in numbers.items()},
        **{letter * 2: f"{value:02}" for letter, value in numbers.items()},
        "YYYY": f"{time.year:04}",
        "YY": f"{time.year % 100:02}",
        "MMMM": month,
        "MMM": month[:3],
        "EEEE": day,
        "EEE": day[:3],
        "AA": half,
        "aa": half.lower(),
        "ZZZZZ": offset,
        "ZZZZ": compact,
        "ZZZ": "UTC" if is_utc else compact,
        "Z": "Z" if is_utc else offset,
        "''": "'",
    }


def _formatdate(spec: str, time: datetime) -> str:
    fields = _fields(time)

    def fill(field: re.Match[str]) -> str:
        if field[1] is not None:
            return field[1].replace("''", "'")
        if field[0] not in fields:
            raise ValueError(f"{describe(field[0])} is not a field of a date")
        return fields[field[0]]

    return _FIELD.sub(fill, spec)


FUNCTIONS = {
    "formatdate": Function(_formatdate, as_text, _as_time, cost=lambda spec, _: 10 + len(spec)),
    "timeadd": Function(_timeadd, _as_time, as_text, cost=lambda *_: 10),
}
