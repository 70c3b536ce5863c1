"""Functions with `process=True`."""

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rota import App, Device, DeviceRequest, Node, RetryRule, current
from rota.functions import runs
from tests.agent.helpers import eventually, is_alive
from tests.functions.helpers import advance, failure, result

pytestmark = pytest.mark.slow
CARDS_AT_IMPORT = os.environ.get("CUDA_VISIBLE_DEVICES")
app = App()


@app.function(process=True)
def act(what: str, file: str = "") -> int:
    print("doing", what)
    current().progress(0.5)
    if what == "crash":
        ctypes.string_at(0)
    elif what == "raise":
        raise LookupError("no such thing")
    elif what == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        helper = subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path(file).write_text(f"{os.getpid()} {helper.pid}")
        time.sleep(600)
    elif what == "grow":
        held = b"x" * 300_000_000
        time.sleep(600 if current().task.memory_mb < 300 else 0.3)
        return len(held)
    return os.getpid()


@app.function(process=True)
async def cards(child: bool = False) -> tuple[str | None, int]:
    if child:
        return await result(cards.options(devices=[DeviceRequest("gpu")]).submit())
    return CARDS_AT_IMPORT, os.getpid()


async def pids_in(file):
    return (await eventually(lambda: file.exists() and file.read_text())).split()


async def test_a_process_is_reused_and_its_crash_harms_no_other_call(tmp_path):
    async with app.open(":memory:", node=Node("n1")):
        first = await act.submit("nothing")
        pid = await first.result()
        assert (await first.output(), (await first.progress()).fraction) == ("doing nothing\n", 0.5)
        assert 'raise LookupError("no' in (await failure(await act.submit("raise"))).traceback
        hanging = await act.submit("hang", str(tmp_path / "pids"))
        pids = await pids_in(tmp_path / "pids")
        assert int(pids[0]) == pid != os.getpid()
        assert "signal 11" in (await failure(await act.submit("crash"))).message
        assert await hanging.status() == "running" and all(map(is_alive, pids))
        await hanging.cancel()
        await app.engine.wait(hanging.id, exited=True)
        assert not any(map(is_alive, pids))
        idle = await result(act.submit("nothing"))
    assert not is_alive(idle)


async def test_a_process_is_killed_at_its_limits(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(runs, "_PROCESS_SECONDS", 0)
    async with app.open(":memory:", node=Node("n1"), clock=clock):
        call = await act.options(time_limit="1h").submit("hang", str(tmp_path / "pids"))
        pids = await pids_in(tmp_path / "pids")
        await advance(app, 3600)
        await app.engine.wait(call.id, exited=True)
        assert (await failure(call)).reason == "time_limit" and not any(map(is_alive, pids))

        small = act.options(memory_mb=200)
        assert (await failure(await small.submit("grow"))).reason == "out_of_memory"
        rule = RetryRule("retry", reasons=["out_of_memory"], memory_factor=3, limit=1, delay=0)
        assert await result(small.options(retry_rules=[rule]).submit("grow")) == 300_000_000


async def test_a_process_sees_its_cards_from_the_start_and_can_submit(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    node = Node("n1", cpu=500, devices=[Device("nvidia/gpu/A100", count=2)])
    async with app.open(":memory:", node=node):
        seen, both = await result(cards.options(devices=[DeviceRequest("gpu", count=2)]).submit())
        assert seen == "0,1"
        assert (await result(cards.submit(child=True)))[0] == "0"
        assert not is_alive(both)
        assert (await result(cards.submit()))[0] == ""


GUARD = '__name__ == "__main__"'
SCRIPT = """
import asyncio, os, sys
from dataclasses import dataclass
from rota import App, CallError

app = App(":memory:")

@dataclass
class Box:
    n: int

@app.function(process=True)
def grow(box: Box) -> Box:
    if box.n == 0:
        print(os.getpid(), flush=True)
        sum(range(10**12))  # it holds the GIL
    return Box(box.n + 1)

async def main():
    async with app:
        try:
            print(await (await grow.submit(Box(int(sys.argv[1])))).result())
        except CallError as error:
            print(error.message)

if GUARD:
    asyncio.run(main())
"""


@pytest.mark.parametrize(("guard", "printed"), [(GUARD, "Box(n=2)"), ("True", "program under")])
def test_a_script_needs_only_its_guard(tmp_path, guard, printed):
    (script := tmp_path / "script.py").write_text(SCRIPT.replace("GUARD", guard))
    ran = subprocess.run([sys.executable, script, "1"], capture_output=True, text=True, timeout=90)
    assert printed in ran.stdout and ran.stderr == ""


async def test_a_process_ends_with_its_killed_worker(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT.replace("GUARD", GUARD))
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "script", "0", cwd=tmp_path, stdout=subprocess.PIPE
    )
    try:
        pid = int(await worker.stdout.readline())
    finally:
        worker.kill()
    try:
        await eventually(lambda: not is_alive(pid))
    finally:
        if is_alive(pid):
            os.kill(pid, signal.SIGKILL)
        await worker.wait()
