"""The table that a run prints."""

from collections.abc import Sequence
from dataclasses import dataclass

_HEADINGS = ("Measurement", "Rota", "Compared with", "Ratio", "Target", "Met")


@dataclass(frozen=True)
class Target:
    """A bound on Rota's figure, or with `of_ratio` on its ratio to the other one."""

    bound: float
    at_most: bool = False
    of_ratio: bool = False


@dataclass(frozen=True)
class Row:
    """`other` is the figure of the peer or smaller case that is named in `versus`."""

    what: str
    value: float
    unit: str
    target: Target | None = None
    versus: str = ""
    other: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.other if self.other else None

    @property
    def met(self) -> bool | None:
        """None if there is no target, or it needs a peer that was not run."""
        target = self.target
        judged = self.ratio if target and target.of_ratio else self.value
        if target is None or judged is None:
            return None
        return judged <= target.bound if target.at_most else judged >= target.bound


def markdown(rows: Sequence[Row]) -> str:
    lines = [_HEADINGS, ("---",) * len(_HEADINGS), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row) -> tuple[str, ...]:
    other = "not run" if row.other is None else _figure(row.other, row.unit)
    target = ""
    if row.target is not None:
        bound = f"{row.target.bound:,g}{'x' if row.target.of_ratio else row.unit}"
        target = f"{'at most' if row.target.at_most else 'at least'} {bound}"
    return (
        row.what,
        _figure(row.value, row.unit),
        f"{row.versus}: {other}" if row.versus else "",
        "" if row.ratio is None else _figure(row.ratio, "x"),
        target,
        {True: "yes", False: "**no**", None: ""}[row.met],
    )


def _figure(value: float, unit: str) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}{unit}"
