"""Plants each mutant in a fork of this process, and lists those that no test notices."""

import argparse
import gc
import json
import os
import signal
import sys
import time
import traceback
from collections import defaultdict
from pathlib import Path
from random import Random

import coverage
import pytest

from tests.mutation.mutants import imported_functions, mutants_of

# The source of each area, and the tests that are fast enough to run for each of its mutants.
AREAS = {
    "applier": ("scheduler/applier/*.py", "tests/applier tests/engine"),
    "journal": (
        "scheduler/runtime/journal.py scheduler/runtime/writer.py scheduler/runtime/batches.py "
        "scheduler/runtime/leadership.py",
        "tests/journal tests/engine",
    ),
    "retries": (
        "scheduler/rules/rescheduling.py scheduler/rules/preemption_retry.py "
        "scheduler/rules/victims.py scheduler/reactions/retries.py",
        "tests/rules tests/engine",
    ),
    "fold": ("projections/fold/*.py", "tests/fold tests/engine"),
    "invariants": ("rota/audit/invariants/*.py", "tests/audit"),
}
PYTEST_OPTIONS = ["-qq", "-k", "not random", "-m", "not hypothesis"]
SECONDS_FOR_A_MUTANT = 1.5  # of tests, as measured under coverage; the slowest are left out
HUNG_AFTER_SECONDS, TICK_SECONDS = 1.0, 0.05
RESULTS = Path(".mutation_cache")


def forked(work, *arguments):
    """What `work` passes to its first argument, which ends the child. None if the child dies."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:

        def answer(value):
            with open(writing, "w") as pipe:
                json.dump(value, pipe)
            os._exit(0)

        try:
            work(answer, *arguments)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    if os.waitpid(child, 0)[1] == 1 << 8:
        sys.exit("the run itself failed")
    return json.loads(text or "null")


class Run:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, paths, known, options):
        self.paths, self.known, self.options, self.results = paths, known, options, {}

    def pytest_runtestloop(self, session):
        assert not session.testsfailed, "some tests cannot be collected"
        # Tests with files are those that start threads and processes.
        self.tests = {e.nodeid: e for e in session.items if "tmp_path" not in e.fixturenames}
        self.functions = imported_functions()
        seconds, covering = forked(self.measure)
        mutants = [each for path in self.paths for each in mutants_of(path)]
        share, dice = self.options.percent / 100, Random(self.options.seed)
        mutants = [each for each in mutants if dice.random() < share]
        gc.freeze()
        killers = defaultdict(list)
        for mutant in mutants:
            result = self.known.get(mutant.id)
            if not (self.options.survivors and result):
                lines = covering.get(str(mutant.path.resolve()), {})
                found = {test for line in mutant.lines for test in lines.get(str(line), ())}
                likely = [*(result or ())[:1], *killers[mutant.name][:-9:-1]]
                tests = self.in_order(found, likely, seconds)
                result = forked(self.attempt, mutant, tests, seconds)
                result = ["", "hang"] if result is None else result
            if result and result[0] not in killers[mutant.name][-8:]:
                killers[mutant.name].append(result[0])
            if not result:
                print(f"{mutant.path}:{mutant.lines[0]} {mutant.name}\n{mutant.diff()}", flush=True)
            self.results[mutant.id] = result
        return True

    def in_order(self, tests, likely, seconds):
        chosen, left = [], SECONDS_FOR_A_MUTANT
        for test in sorted(
            tests, key=lambda test: (test.startswith("tests/engine"), seconds[test])
        ):
            if left > 0:
                chosen.append(test)
            left -= seconds[test]
        return list(dict.fromkeys([*(each for each in likely if each in tests), *chosen]))

    def measure(self, answer):
        """Each test's CPU time, and for each line the tests that run it."""
        self.failed = lambda test, error: pytest.exit(f"{test} fails with no mutant: {error!r}")
        tracer = coverage.Coverage(None, include=[str(each.resolve()) for each in self.paths])
        seconds = {}
        with tracer.collect():
            for test in self.tests:
                tracer.switch_context(test)
                started = time.process_time()
                self.run(test)
                seconds[test] = time.process_time() - started
        data = tracer.get_data()
        answer((seconds, {each: data.contexts_by_lineno(each) for each in data.measured_files()}))

    def attempt(self, answer, mutant, tests, seconds):
        """The first test that fails, with its error, or nothing if the mutant survives."""
        self.failed = lambda test, error: answer([test, type(error).__name__])
        try:
            mutant.plant(self.functions)
        except (TypeError, ValueError, SyntaxError) as error:
            self.failed("", error)

        def watch(_, frame):  # it counts only sleep, so a busy machine is not taken for a hang
            self.slept += TICK_SECONDS * (frame.f_code.co_name == "select")
            if self.slept > HUNG_AFTER_SECONDS:
                answer([test, "hang"])

        signal.signal(signal.SIGALRM, watch)
        for test in tests:
            self.slept = 0
            signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
            signal.setitimer(signal.ITIMER_PROF, HUNG_AFTER_SECONDS + 5 * seconds[test])
            self.run(test)
        answer([])

    def run(self, test):
        item = self.tests[test]
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item, call):
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            self.failed(item.nodeid, call.excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self):
        return "", "", ""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("area", choices=AREAS)
    parser.add_argument("--survivors", action="store_true", help="skip those killed last time")
    parser.add_argument("--percent", type=float, default=100, help="try only a random sample")
    parser.add_argument("--seed", type=int, default=0, help="of that sample")
    options = parser.parse_args()
    sources, tests = AREAS[options.area]
    paths = [path for pattern in sources.split() for path in sorted(Path().glob(pattern))]
    saved = RESULTS / f"{options.area}.json"
    run = Run(paths, json.loads(saved.read_text()) if saved.exists() else {}, options)
    if status := pytest.main([*PYTEST_OPTIONS, *tests.split()], plugins=[run]):
        return status
    RESULTS.mkdir(exist_ok=True)
    saved.write_text(json.dumps(run.known | run.results))
    total, alive = len(run.results), list(run.results.values()).count([])
    print(f"{options.area}: {alive} of {total} mutants survive ({alive / total:.1%})")
    return int(10 * alive > total)


sys.exit(main())
