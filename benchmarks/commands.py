"""How soon the command line answers: `python -m benchmarks.commands FIRST_RELEASE [JOBS]`.

FIRST_RELEASE is a checkout of the first release, whose `rota --help` is the measure.
"""

import asyncio
import os
import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from rota import Config, Engine, Job
from rota.server import Token, create_app
from tests.server.harness import served

ROUNDS, BATCH = 9, 1000
SECRET = "only-for-this-benchmark"


def timed(words, folder, **variables):
    """Seconds of wall time and of CPU. Bytecode is kept, as it is in an installation."""
    kept = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder, "ROTA_TOKEN": SECRET}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command, environment = [sys.executable, "-m", "rota", *words], os.environ | kept | variables
    start, before = perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, cwd=folder, env=environment, check=True, **quiet)
    return perf_counter() - start, sum(os.times()[2:4]) - before


def compare(commands, folder):
    """They take turns, so that the machine's drift falls on all. The first round compiles."""
    rounds = [
        {name: timed(words, folder, **variables) for name, (words, variables) in commands.items()}
        for _ in range(ROUNDS + 1)
    ][1:]
    for name in commands:
        wall, cpu = (median(each[name][part] for each in rounds) for part in (0, 1))
        ratio = median(each[name][0] / each["first release: --help"][0] for each in rounds)
        print(f"  {name:<28}{wall:6.2f} s, {cpu:.2f} s of its own CPU, ratio {ratio:.2f}")


async def main(first_release, jobs=100_000):
    async with Engine(":memory:", config=Config(paused=True)) as engine:
        app = create_app(engine, tokens=[Token("ops", SECRET, role="admin")])
        async with served(app) as url:
            commands = {
                "first release: --help": (
                    ["--help"],
                    {"PYTHONPATH": os.path.abspath(first_release)},
                ),
                "--help": (["--help"], {}),
                "jobs URL": (["jobs", url], {}),
                "jobs URL --status failed": (["jobs", url, "--status", "failed"], {}),
                "why URL JOB": (["why", url, "job-0"], {}),
            }
            with TemporaryDirectory() as folder:
                for size in (100, int(jobs)):
                    for start in range(len(engine.state.jobs), size, BATCH):
                        ids = range(start, min(start + BATCH, size))
                        await engine.submit_all([Job.single(f"job-{n}", type="batch") for n in ids])
                    print(f"{size:,} jobs")
                    await asyncio.to_thread(compare, commands, folder)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
