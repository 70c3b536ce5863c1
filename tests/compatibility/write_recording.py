"""Write a recording with each event type of its own, from the tests' fake Nomad.

python -m tests.compatibility.write_recording FOLDER
"""

import asyncio
import gzip
import json
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

from rota import History
from rota.eventstore import MemoryStore
from rota.explain.views import state_json
from rota.recorder.record import record
from tests.recorder.fake_nomad import NO_CPU, FakeNomad


def stream():
    nomad = FakeNomad()
    node, job = nomad.node("n1"), nomad.job("web", task={"Unknown": 1})
    old = nomad.fail(nomad.run(job, node))
    nomad.change(nomad.delay(job, old), Status="complete")
    nomad.report(nomad.report(nomad.reschedule(job, old, node), "lost"), "complete")
    nomad.evaluation(job, "queued-allocs", "blocked", FailedTGAllocs={"app": NO_CPU})
    nomad.run(other := nomad.job("other"), node)
    nomad.purge(other)
    return nomad.stream(nomad.frames[:-1]) + b"damaged\n" + nomad.stream(nomad.frames[-1:])


async def write(folder):
    folder.mkdir()
    with NamedTemporaryFile(buffering=0) as file:
        file.write(stream())
        state = await record(file.name, store := MemoryStore())
    async with History(store) as history:
        with gzip.open(folder / "store.jsonl.gz", "wb") as packed:
            await history.export(packed)
        expected = {"anchor": (await history.verify()).anchor, "state": state_json(state)}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    asyncio.run(write(Path(sys.argv[1])))
