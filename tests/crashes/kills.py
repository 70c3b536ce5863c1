"""SIGKILL a writing engine at random moments: `python -m tests.crashes.kills --kills 200`."""

import argparse
import asyncio
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from tests.crashes.writer import check_store, child, receive, write_for_ever

_KILLS_OF_ONE_STORE = 5


def kill_repeatedly(directory, kills, random):
    """How many calls were acknowledged. Each writer takes over what the last kill left."""
    total, acknowledged = 0, []
    for number in range(kills):
        path = Path(directory, f"{number // _KILLS_OF_ONE_STORE}.db")
        if number % _KILLS_OF_ONE_STORE == 0:
            acknowledged = []
        # Some kills fall while the store is being created or recovered, and the rest in mid-work.
        calls = 0 if number % 4 == 0 else random.randrange(1, 80)
        heard = _kill_once(path, f"k{number}", calls, random.uniform(0, 0.04))
        acknowledged += heard
        total += len(heard)
        asyncio.run(check_store(path, acknowledged))
    return total


def _kill_once(path, prefix, calls, seconds):
    with child(write_for_ever, path, prefix) as (process, pipe):
        assert receive(pipe) == "opening"
        heard = [receive(pipe) for _ in range(calls)]
        time.sleep(seconds)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, "the writer ended by itself"
        with suppress(EOFError):
            while True:
                heard.append(pipe.recv())
    return heard


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.crashes.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as directory:
        calls = kill_repeatedly(directory, kills, Random())
    print(f"{kills} kills; all {calls:,} acknowledged calls are there, and every log verifies")
