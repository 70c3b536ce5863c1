"""Verifying stores in a fresh process, whose hashes of strings are not this one's."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from rota import History
from rota.eventstore import MemoryStore


async def faults_in_a_fresh_process(stores, folder):
    """For each named store, its fault as text, or None."""
    for number, store in enumerate(stores.values()):
        async with History(store) as history:
            with (folder / f"{number}.jsonl").open("wb") as file:
                await history.export(file)
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    output = subprocess.check_output(
        [sys.executable, "-m", __name__, folder, str(len(stores))],
        env={**os.environ, "PYTHONHASHSEED": seed},
        cwd=Path(__file__).parents[2],
    )
    return dict(zip(stores, json.loads(output), strict=True))


async def _faults(folder, count):
    faults = []
    for number in range(count):
        await History.restore(store := MemoryStore(), folder / f"{number}.jsonl")
        async with History(store) as history:
            found = await history.verify(strict=True)
        faults.append(None if found.ok else str(found.fault))
    return faults


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_faults(Path(sys.argv[1]), int(sys.argv[2])))))
