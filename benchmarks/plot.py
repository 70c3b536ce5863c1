"""One figure: the placement rates beside Nomad's, and memory under churn."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.bench import Bench
from benchmarks.workloads import WORKLOADS

_SERIES = (
    ("", "Rota, with submission", "#1f5fa8"),
    (", Nomad", "Nomad", "#777777"),
)
_BAR_WIDTH = 0.4


def draw(bench: Bench, path: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    rates, memory = figure.subplots(1, 2)
    _draw_rates(bench, rates)
    _draw_memory(bench, memory)
    for axes in (rates, memory):
        axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


def _draw_rates(bench: Bench, axes: Axes) -> None:
    names = [name for name in WORKLOADS if name in bench.figures]
    for offset, (suffix, label, colour) in enumerate(_SERIES):
        if names and names[0] + suffix in bench.figures:
            rates = [bench.medians(name + suffix)["per_second"] for name in names]
            places = [at + (offset - 0.5) * _BAR_WIDTH for at in range(len(names))]
            bars = axes.bar(places, rates, _BAR_WIDTH, label=label, color=colour)
            axes.bar_label(bars, fmt="{:,.0f}", fontsize=8)
            axes.legend(frameon=False)
    axes.set_xticks(range(len(names)), names)
    axes.set_title("Durable placements a second")


def _draw_memory(bench: Bench, axes: Axes) -> None:
    for run in bench.figures.get("churn", ()):
        events, memory = zip(*run["memory_mb"], strict=True)
        axes.plot([each / 1000 for each in events], memory, color=_SERIES[0][2])
        axes.set_ylim(0, 1.2 * max(memory))
    axes.set(title="Memory under steady churn", xlabel="thousand events", ylabel="resident MB")
