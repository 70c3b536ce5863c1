"""Time the debugger in Chromium, from a key or a jump until every panel has drawn its answer."""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import sub
from pathlib import Path
from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.debugger_log import write_log
from benchmarks.instruments import MB, percentile, require

QUIET_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_STEPS = 5  # each way, after every jump

# It acts as a user does, and answers with the milliseconds until the frame after the last panel.
_TIMED = """async ({key, to}) => {
    const start = performance.now(), slider = document.getElementById("slider");
    if (key) slider.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    else {
        slider.value = to;
        slider.dispatchEvent(new Event("input"));
    }
    while (document.querySelector("[aria-busy=true]")) {
        await new Promise((done) => new MutationObserver((_, observer) => {
            observer.disconnect();
            done();
        }).observe(document.body, {subtree: true, attributeFilter: ["aria-busy"]}));
    }
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const shown = document.querySelector("#events [aria-current] b")?.textContent ?? "";
    const errors = document.querySelectorAll(".panel [role=alert]").length;
    return [performance.now() - start, Number(shown.replaceAll(",", "")), errors];
}"""


def main() -> None:
    options, load = _options(), os.getloadavg()[0]
    with TemporaryDirectory(prefix="rota-benchmark-") as directory:
        store = options.store or Path(directory, "store.db")
        if not store.exists():
            print(f"writing {options.events:,} events", file=sys.stderr)
            asyncio.run(write_log(str(store), options.nodes, options.events))
        with _served(store) as (address, server), _browser(options.chromium) as page:
            _report(page, f"{address}&{options.view}", server, options.jumps)
    print(f"Load average {load:.1f} before the run and {os.getloadavg()[0]:.1f} at its end.")


def _report(page: Page, address: str, server: psutil.Process, jumps: int) -> None:
    start = perf_counter()
    page.goto(address)
    page.wait_for_selector("#mark-legend li", timeout=0)
    page.wait_for_selector("[aria-busy=true]", state="detached", timeout=0)
    opening, end = perf_counter() - start, int(page.get_attribute("#slider", "max") or 0)
    print(f"{end:,} events; {page.inner_text('#cluster .aside')}. Opening took {opening:.1f} s.\n")
    browser = [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()]
    timed = partial(_timed, page, [[server], browser])
    times: dict[str, list[list[float]]] = {"Jump": [], "Step back": [], "Step forward": []}
    for at in Random(0).sample(range(_STEPS + 1, end - _STEPS), jumps):
        times["Jump"].append(timed(at, to=at))
        for back in range(1, _STEPS + 1):
            times["Step back"].append(timed(at - back, key=","))
        for on in range(1 - _STEPS, _STEPS + 1):
            times["Step forward"].append(timed(at + on, key="."))
    print("| In ms | Count | Median | 95th percentile | Worst | Server's CPU | Browser's CPU |")
    print("| --- |" + " ---: |" * 6)
    for name, samples in times.items():
        waits, *work = zip(*samples, strict=True)
        row = (len(waits), median(waits), percentile(waits, 95), max(waits), *map(fmean, work))
        print(f"| {name} | {' | '.join(f'{each:,.0f}' for each in row)} |")
    print(f"\nCPU times are means. The server holds {server.memory_info().rss / MB:.0f} MB.")


def _timed(page: Page, sides: list[list[psutil.Process]], goal: int, **act: object) -> list[float]:
    """The milliseconds that the user waits, and those for which each side computes."""
    before = list(map(_cpu_ms, sides))
    waited, shown, errors = page.evaluate(_TIMED, act)
    require("the event shown, and the panels that failed", (shown, errors), (goal, 0))
    return [waited, *map(sub, map(_cpu_ms, sides), before)]


def _cpu_ms(processes: list[psutil.Process]) -> float:
    return 1000 * sum(sum(each.cpu_times()[:2]) for each in processes if each.is_running())


@contextmanager
def _served(store: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "rota", "ui", str(store), "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (address := process.stdout.readline().strip() if process.stdout else ""):
                raise SystemExit(2)  # it has said why
            yield address, psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def _browser(path: str) -> Iterator[Page]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS) as browser,
    ):
        yield browser.new_page(viewport={"width": 1280, "height": 800})


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.debugger", description=__doc__)
    add = parser.add_argument
    add("--store", type=Path, help="a SQLite file to use, which is written if it is missing")
    add("--events", type=int, default=1_000_000, help="default: %(default)s")
    add("--nodes", type=int, default=1000, help="default: %(default)s")
    add("--jumps", type=int, default=20, help="default: %(default)s")
    add("--view", default="", help="as in a link, such as by=node or select=job:service-1")
    add("--chromium", default=shutil.which("chromium"), help="default: the one on PATH")
    options = parser.parse_args()
    if options.chromium is None:
        parser.error("there is no chromium on PATH; name one with --chromium")
    if min(options.events, options.nodes, options.jumps) < 1:
        parser.error("--events, --nodes and --jumps must be above 0")
    return options


if __name__ == "__main__":
    main()
