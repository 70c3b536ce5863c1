"""The parts of the table. Each takes its measurements, and sets them against their targets."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks import churn, growth, logs, nomad, placing
from benchmarks.bench import Bench, NewStore
from benchmarks.instruments import percentile
from benchmarks.table import Row, Target
from benchmarks.workloads import MILLION, WORKLOADS, Workload, scaled

_TIMES_NOMAD = {"wide": 20, "spread": 30, "many": 10}
_NOMAD_C1M_PER_SECOND = 3750
_ONE_AT_A_TIME = Workload(nodes=1000, jobs=1000, count=1)
_LOG_GROUPS = 1000
_MOST_GROWTH = {"jobs": 1.5, "history": 1.5, "blocked": 1.5, "nodes": 3}

_at_most = partial(Target, at_most=True)
_times = partial(Target, of_ratio=True)


def _placements(name: str, bench: Bench) -> Iterator[Row]:
    workload, peer = WORKLOADS[name].scaled(bench.scale), {}
    paused = bench.repeated(name, bench.new_file, placing.rate, workload, True)
    whole = bench.repeated(f"{name}, submitting", bench.new_file, placing.rate, workload, False)
    if bench.nomad_driver is not None:
        peer = bench.once(f"{name}, Nomad", nomad.rate, bench.nomad_driver, workload)
    target, rate = _times(_TIMES_NOMAD[name]), peer.get("per_second")
    yield Row(f"`{name}`: placements", paused["per_second"], "/s", target, "Nomad", rate)
    yield Row(f"`{name}`: with submission", whole["per_second"], "/s")
    runs = bench.figures[name] + bench.figures[f"{name}, submitting"]
    yield Row(f"`{name}`: longest stall", max(r["stall_ms"] for r in runs), " ms", _at_most(25))
    if name == "wide":
        target, peak = _times(0.2, at_most=True), max(run["peak_mb"] for run in runs)
        yield Row("`wide`: peak memory", peak, " MB", target, "Nomad", peer.get("peak_mb"))


def _million(bench: Bench) -> Iterator[Row]:
    workload = MILLION.scaled(bench.scale)
    with bench.new_file() as store:
        figures = bench.once("million", placing.rate, store, workload, False)
    what = f"{workload.allocations:,} allocations"
    peer = "Nomad's published C1M", _NOMAD_C1M_PER_SECOND
    yield Row(f"{what}: with submission", figures["per_second"], "/s", _times(1), *peer)
    yield Row(f"{what}: peak memory", figures["peak_mb"], " MB", _at_most(4096))
    yield Row(f"{what}: longest stall", figures["stall_ms"], " ms")


def _log(bench: Bench) -> Iterator[Row]:
    groups, once = scaled(_LOG_GROUPS, bench.scale), replace(bench, repeats=1)
    own, peer = {}, {}
    for _ in range(bench.repeats):  # in turns, since the machine's speed drifts
        own = once.repeated("log", bench.new_file, logs.rota_rates, groups)
        if find_spec("eventsourcing"):
            peer = once.repeated(
                "log, eventsourcing", bench.new_file, logs.eventsourcing_rates, groups
            )
    for what, key, times in (
        (f"Append in groups of {logs.GROUP}", "appends_per_second", 1.5),
        ("Read and decode", "reads_per_second", 4),
    ):
        yield Row(what, own[key], "/s", _times(times), "`eventsourcing`", peer.get(key))


def _latency(bench: Bench) -> Iterator[Row]:
    workload = _ONE_AT_A_TIME.scaled(bench.scale)
    figures = bench.repeated("latency", bench.new_file, placing.latency, workload)
    yield Row("Submit to durable placement: median", figures["median_ms"], " ms")
    yield Row("Submit to durable placement: p99", figures["p99_ms"], " ms", _at_most(10))


def _history(bench: Bench) -> Iterator[Row]:
    live = churn.JOB_SIZE * scaled(20_000 // churn.JOB_SIZE, bench.scale)
    with bench.new_file() as store:
        made = bench.once("churn", churn.churn, store, live, scaled(1_000_000, bench.scale))
        opened = bench.once("open", churn.opening, store)
        positions = bench.once("positions", churn.hardest_positions, store)["positions"]
        steps = 1 + scaled(3000, bench.scale)
        looks = [bench.once("state_at", churn.looking_back, store, at, steps) for at in positions]
    what, memory = f"{made['events']:,} events", [mb for _, mb in made["memory_mb"]]
    half, level = len(memory) // 2 + 1, _times(1.1, at_most=True)
    yield Row(f"{what}: churn", made["events_per_second"], "/s")
    yield Row(f"{what}: peak memory", max(memory), " MB", level, "first half", max(memory[:half]))
    yield Row(f"{what}: the file", made["file_mb"], " MB")
    yield Row(f"{what}: open", opened["seconds"], " s", _at_most(1.5))
    slowest = max(look["seconds"] for look in looks)
    yield Row(f"{what}: `state_at` from cold, worst", slowest, " s", _at_most(1.5))
    times = [ms for look in looks for ms in look["steps_ms"]]
    yield Row(f"{what}: a step, median", percentile(times, 50), " ms", _at_most(5))
    yield Row(f"{what}: a step, p99", percentile(times, 99), " ms", _at_most(5))
    yield Row(f"{what}: a step, worst", max(times), " ms", _at_most(5))


def _archive(bench: Bench) -> Iterator[Row]:
    live = churn.JOB_SIZE * scaled(20_000 // churn.JOB_SIZE, bench.scale)
    with bench.new_file() as store:
        folder, events = str(Path(store).with_name("archive")), scaled(3_000_000, bench.scale)
        made = bench.once("archived churn", churn.churn, store, live, events, folder)
        jobs = [made["last_job"] * tenth // 10 for tenth in range(9)]
        asked = [bench.once("archived why", churn.asking_why, store, folder, n) for n in jobs]
    what, sizes = f"{made['events']:,} events, archiving", made["store_mb"]
    third, level = -(-len(sizes) // 3), _times(1.2, at_most=True)
    second = max(sizes[-2 * third : -third] or sizes)
    yield Row(f"{what}: churn", made["events_per_second"], "/s")
    yield Row(f"{what}: the store", max(sizes[-third:]), " MB", level, "second third", second)
    per_million = made["archive_mb"] * 1e6 / made["events"]
    yield Row(f"{what}: the archive, for a million", per_million, " MB", _at_most(60))
    yield Row(
        f"{what}: `why` from cold, worst", max(e["seconds"] for e in asked), " s", _at_most(1)
    )


def _growth(bench: Bench) -> Iterator[Row]:
    size, rounds = growth.Size().scaled(bench.scale), scaled(100, bench.scale)
    once = replace(bench, repeats=1)  # each figure is a median already
    for axis, most in _MOST_GROWTH.items():
        # The machine's speed drifts, so each large cluster gets a small one just before it.
        small = once.repeated(f"growth, 1x {axis}", bench.new_file, growth.costs, size, rounds)
        tenfold = size.tenfold(axis)
        large = once.repeated(f"growth, 10x {axis}", bench.new_file, growth.costs, tenfold, rounds)
        for key in growth.OPERATIONS:
            target = _times(most, at_most=True)
            yield Row(f"10x {axis}: {key}", large[key], " ms", target, "1x", small[key])


def _postgres(bench: Bench) -> Iterator[Row]:
    from tests.postgres import ThrowawayServer, find_binaries

    if (binaries := find_binaries()) is None or not find_spec("psycopg"):
        print("PostgreSQL is not run: it needs initdb and psycopg", file=sys.stderr)
        return
    server = ThrowawayServer(binaries, fsync=True)
    try:
        server.create()
        server.start()
        yield from _on_postgres(bench, server.database)
    finally:
        server.destroy()


def _on_postgres(bench: Bench, new_database: NewStore) -> Iterator[Row]:
    for name, workload in WORKLOADS.items():
        sized = workload.scaled(bench.scale)
        figures = bench.repeated(f"{name}, PostgreSQL", new_database, placing.rate, sized, True)
        yield Row(f"PostgreSQL, `{name}`: placements", figures["per_second"], "/s")
    groups = scaled(_LOG_GROUPS, bench.scale)
    figures = bench.repeated("log, PostgreSQL", new_database, logs.rota_rates, groups)
    yield Row(f"PostgreSQL: append in groups of {logs.GROUP}", figures["appends_per_second"], "/s")
    yield Row("PostgreSQL: read and decode", figures["reads_per_second"], "/s")
    workload = _ONE_AT_A_TIME.scaled(bench.scale)
    figures = bench.repeated("latency, PostgreSQL", new_database, placing.latency, workload)
    yield Row("PostgreSQL: submit to durable placement, p99", figures["p99_ms"], " ms")


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    **{name: partial(_placements, name) for name in WORKLOADS},
    "million": _million,
    "log": _log,
    "latency": _latency,
    "history": _history,
    "archive": _archive,
    "growth": _growth,
    "postgres": _postgres,
}
