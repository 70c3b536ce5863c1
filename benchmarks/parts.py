"""The parts of the table. Each takes its measurements, and sets them against their targets."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import product
from operator import itemgetter
from pathlib import Path

from benchmarks import churn, growth, logs, nomad, placing, steps, tasks
from benchmarks.bench import Bench, NewStore
from benchmarks.instruments import Figures, percentile
from benchmarks.table import Row, Target
from benchmarks.workloads import MILLION, WORKLOADS, Workload, scaled

_TIMES_NOMAD = {"wide": 20, "spread": 40, "many": 12}
_NOMAD_C1M_PER_SECOND = 3750
_ONE_AT_A_TIME = Workload(nodes=1000, jobs=1000, count=1)
_LOG_GROUPS = 1000
_MOST_GROWTH = {"jobs": 1.5, "history": 1.5, "blocked": 1.5, "nodes": 3}

_at_most = partial(Target, at_most=True)
_times = partial(Target, of_ratio=True)


def _placements(name: str, bench: Bench) -> Iterator[Row]:
    workload = WORKLOADS[name].scaled(bench.scale)
    for _ in range(bench.repeats):  # in turns, since the machine's speed drifts
        bench.on_new(name, bench.new_file, placing.rate, workload)
        if bench.nomad_driver is not None:
            bench.once(f"{name}, Nomad", nomad.rate, bench.nomad_driver, workload)
    own, peer = bench.medians(name), bench.medians(f"{name}, Nomad")
    target, rate = _times(_TIMES_NOMAD[name]), peer.get("per_second")
    yield Row(f"`{name}`: with submission", own["per_second"], "/s", target, "Nomad", rate)
    yield Row(f"`{name}`: longest stall", own["stall_ms"], " ms", _at_most(15))
    yield Row(f"`{name}`: longest stall, in CPU time", own["busy_ms"], " ms")
    if name == "wide":
        target = _times(0.2, at_most=True)
        yield Row(
            "`wide`: peak memory", own["peak_mb"], " MB", target, "Nomad", peer.get("peak_mb")
        )


def _tasks(bench: Bench) -> Iterator[Row]:
    count, singles = scaled(2000, bench.scale), scaled(50, bench.scale)
    with _postgres_server(bench) as new_database:
        stores = {
            "SQLite": bench.new_file,
            **({"PostgreSQL": new_database} if new_database else {}),
        }
        for _, (kind, new_store) in product(range(bench.repeats), stores.items()):
            for name, system in tasks.SYSTEMS.items():
                is_there = system.module is None or (bench.with_peers and find_spec(system.module))
                if kind in system.stores and is_there:
                    sizes = scaled(count, system.share), singles
                    bench.on_new(f"{name}, {kind}", new_store, tasks.one_by_one, name, *sizes)
            bench.on_new(f"map, {kind}", new_store, tasks.as_one_map, count)
    peers = {
        (name, kind): figures
        for (name, system), kind in product(tasks.SYSTEMS.items(), stores)
        if system.module and (figures := bench.medians(f"{name}, {kind}"))
    }
    for kind in stores:
        yield from _beside_peers(bench, kind, peers)
    for (name, kind), figures in peers.items():
        who = f"{name}, beside {kind} ({tasks.SYSTEMS[name].lacks})"
        yield Row(f"{who}: a burst", figures["per_second"], "/s")
        yield Row(f"{name}, beside {kind}: one task", figures["latency_ms"], " ms")


def _beside_peers(bench: Bench, kind: str, peers: dict[tuple[str, str], Figures]) -> Iterator[Row]:
    rates = [(name, each["per_second"]) for (name, on), each in peers.items() if on == kind]
    waits = [(name, each["latency_ms"]) for (name, _), each in peers.items()]
    fastest = max(rates, key=itemgetter(1), default=("the fastest peer", None))
    quickest = min(waits, key=itemgetter(1), default=("the quickest peer", None))
    bare, function, one_map = (bench.medians(f"{e}, {kind}") for e in ("engine", "function", "map"))
    yield Row(f"{kind}: a burst", bare["per_second"], "/s", _times(1.5), *fastest)
    within = _times(round(1 / 1.2, 3)), "the engine", bare["per_second"]
    yield Row(f"{kind}: a burst through `@app.function`", function["per_second"], "/s", *within)
    yield Row(f"{kind}: the same as one `map`", one_map["per_second"], "/s", _times(4), *fastest)
    yield Row(f"{kind}: one task", bare["latency_ms"], " ms", _times(1, at_most=True), *quickest)


def _million(bench: Bench) -> Iterator[Row]:
    workload = MILLION.scaled(bench.scale)
    with bench.new_file() as store:
        figures = bench.once("million", placing.rate, store, workload)
    what = f"{workload.allocations:,} allocations"
    peer = "Nomad's published C1M", _NOMAD_C1M_PER_SECOND
    yield Row(f"{what}: with submission", figures["per_second"], "/s", _times(1), *peer)
    yield Row(f"{what}: peak memory", figures["peak_mb"], " MB", _at_most(4096))
    yield Row(f"{what}: longest stall", figures["stall_ms"], " ms")


def _log(bench: Bench) -> Iterator[Row]:
    groups = scaled(_LOG_GROUPS, bench.scale)
    for _ in range(bench.repeats):
        bench.on_new("log", bench.new_file, logs.rota_rates, groups)
        if bench.with_peers and find_spec("eventsourcing"):
            bench.on_new("log, eventsourcing", bench.new_file, logs.eventsourcing_rates, groups)
    own, peer = bench.medians("log"), bench.medians("log, eventsourcing")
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
        made = bench.once("churn", churn.churn, store, live, scaled(bench.events, bench.scale))
        opened = bench.once("open", churn.opening, store)
        positions = bench.once("positions", churn.hardest_positions, store)["positions"]
        back = 1 + scaled(churn.STEPS_BACK, bench.scale)
        looks = [bench.once("state_at", churn.looking_back, store, at, back) for at in positions]
    what, memory = f"{made['events']:,} events", [mb for _, mb in made["memory_mb"]]
    half, level = len(memory) // 2 + 1, _times(1.1, at_most=True)
    yield Row(f"{what}: churn", made["events_per_second"], "/s")
    yield Row(f"{what}: peak memory", max(memory), " MB", level, "first half", max(memory[:half]))
    yield Row(f"{what}: the file", made["file_mb"], " MB")
    yield Row(f"{what}: open", opened["seconds"], " s", _at_most(1.5))
    slowest = max(look["seconds"] for look in looks)
    yield Row(f"{what}: `state_at` from cold, worst", slowest, " s", _at_most(0.4))
    times = [ms for look in looks for ms in look["steps_ms"]]
    yield Row(f"{what}: a step, median", percentile(times, 50), " ms", _at_most(5))
    yield Row(f"{what}: a step, p99", percentile(times, 99), " ms")
    yield Row(f"{what}: a step, worst", max(times), " ms", _at_most(20))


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
    for axis, most in _MOST_GROWTH.items():
        # The machine's speed drifts, so each large cluster gets a small one just before it.
        small = bench.on_new(f"growth, 1x {axis}", bench.new_file, growth.costs, size, rounds)
        tenfold = size.tenfold(axis)
        large = bench.on_new(f"growth, 10x {axis}", bench.new_file, growth.costs, tenfold, rounds)
        for key in growth.OPERATIONS:
            target = _times(most, at_most=True)
            yield Row(f"10x {axis}: {key}", large[key], " ms", target, "1x", small[key])


def _steps(part: str, bench: Bench) -> Iterator[Row]:
    for name, case in steps.CASES.items():
        if case.part != part:
            continue
        small = scaled(case.size, bench.scale)
        sizes = [small] if case.most is None else [small, small * case.times]
        *base, figure = bench.once(name, steps.in_turns, name, sizes, bench.repeats)["figures"]
        what = case.what.format(f"{sizes[-1]:,}")
        if case.most is None:
            yield Row(what, figure, case.unit, _at_most(case.limit))
        else:
            yield Row(what, figure, case.unit, _times(case.most, at_most=True), f"{small:,}", *base)


@contextmanager
def _postgres_server(bench: Bench) -> Iterator[NewStore | None]:
    from tests.postgres import ThrowawayServer, find_binaries

    if not bench.with_postgres or (binaries := find_binaries()) is None or not find_spec("psycopg"):
        print("PostgreSQL is not run: it needs initdb and psycopg", file=sys.stderr)
        yield None
        return
    server = ThrowawayServer(binaries, fsync=True)
    try:
        server.create()
        server.start()
        yield server.database
    finally:
        server.destroy()


def _postgres(bench: Bench) -> Iterator[Row]:
    with _postgres_server(bench) as new_database:
        if new_database is not None:
            yield from _on_postgres(bench, new_database)


def _on_postgres(bench: Bench, new_database: NewStore) -> Iterator[Row]:
    for name, workload in WORKLOADS.items():
        sized = workload.scaled(bench.scale)
        figures = bench.repeated(f"{name}, PostgreSQL", new_database, placing.rate, sized)
        yield Row(f"PostgreSQL, `{name}`: with submission", figures["per_second"], "/s")
    groups = scaled(_LOG_GROUPS, bench.scale)
    figures = bench.repeated("log, PostgreSQL", new_database, logs.rota_rates, groups)
    yield Row(f"PostgreSQL: append in groups of {logs.GROUP}", figures["appends_per_second"], "/s")
    yield Row("PostgreSQL: read and decode", figures["reads_per_second"], "/s")
    workload = _ONE_AT_A_TIME.scaled(bench.scale)
    figures = bench.repeated("latency, PostgreSQL", new_database, placing.latency, workload)
    yield Row("PostgreSQL: submit to durable placement, p99", figures["p99_ms"], " ms")


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "tasks": _tasks,
    **{name: partial(_placements, name) for name in WORKLOADS},
    "million": _million,
    "log": _log,
    "latency": _latency,
    "history": _history,
    "archive": _archive,
    "growth": _growth,
    **{part: partial(_steps, part) for part in ("steps", "batch", "stalls", "host")},
    "postgres": _postgres,
}
