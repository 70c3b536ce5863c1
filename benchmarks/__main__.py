"""Measure Rota, and its peers where they are installed, and print a table with the ratios."""

import argparse
import json
import os
import platform
import sqlite3
import sys
from importlib.util import find_spec
from math import inf
from pathlib import Path

from benchmarks import nomad
from benchmarks.bench import Bench
from benchmarks.parts import PARTS
from benchmarks.table import markdown
from benchmarks.workloads import WORKLOADS


def main() -> None:
    options = _options()
    bench = Bench(
        options.directory,
        options.scale,
        options.repeats,
        _nomad_driver(options),
        with_peers=not options.no_peers,
        with_postgres=True,
        events=options.events,
    )
    load, rows = os.getloadavg()[0], []
    try:
        for name in dict.fromkeys(options.parts or PARTS):
            for row in PARTS[name](bench):
                rows.append(row)
    finally:  # a long run that is cut short still shows what it has
        print(markdown(rows))
        if options.json:
            options.json.write_text(json.dumps(bench.figures, indent=1))
    print(
        f"\nScale {options.scale:g}. {platform.platform()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}. "
        f"Load average {load:.1f} before the run and {os.getloadavg()[0]:.1f} at its end."
    )
    if options.plot:
        from benchmarks.plot import draw

        draw(bench, options.plot)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add("--scale", type=float, default=1, help="multiply every size by this")
    add("--repeats", type=int, default=3, help="runs of each short measurement (default: 3)")
    add("--directory", type=Path, help="where the stores go (default: the temporary directory)")
    add("--nomad-driver", type=Path, default=Path("../shared/nomad"), help="default: %(default)s")
    add("--no-nomad", action="store_true", help="leave Nomad out, though it is installed")
    add("--no-peers", action="store_true", help="leave the Python libraries out, likewise")
    add("--events", type=int, default=Bench.events, help="for `history` (default: %(default)s)")
    add("--json", type=Path, metavar="FILE", help="save the figures of every run")
    add("--plot", type=Path, metavar="FILE", help="save a plot")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; the parts are {', '.join(PARTS)}")
    if not 0 < options.scale < inf or min(options.repeats, options.events) < 1:
        parser.error("--scale, --repeats and --events must be above 0")
    if options.plot and not find_spec("matplotlib"):
        parser.error("--plot needs matplotlib")
    outputs = (path.parent for path in (options.json, options.plot) if path)
    for directory in filter(None, (options.directory, *outputs)):
        if not directory.is_dir():
            parser.error(f"the directory {directory} does not exist")
    return options


def _nomad_driver(options: argparse.Namespace) -> Path | None:
    if options.no_nomad or WORKLOADS.keys().isdisjoint(options.parts or PARTS):
        return None
    driver: Path = options.nomad_driver
    if (reason := nomad.missing(driver)) is not None:
        print(f"Nomad is not run: {reason}", file=sys.stderr)
        return None
    return driver.resolve()


if __name__ == "__main__":
    main()
