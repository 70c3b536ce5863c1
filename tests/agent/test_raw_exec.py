"""Real subprocesses."""

import os
import subprocess

import psutil
import pytest

from rota import ConflictError, Device, DeviceRequest, InvalidInputError, Node, Port, Task
from rota.agent import Agent, RawExec, processes
from rota.agent.machine import this_machine
from tests.agent.helpers import advance, batch, eventually, is_alive, of_tasks, outcome, seconds

NODE = Node(
    "n1",
    meta={"rack": "r7"},
    attributes={"unique.network.ip-address": "127.0.0.1"},
    devices=[Device("nvidia/gpu/t4", count=2), Device("nvidia/gpu/a100")],
)


@pytest.fixture
async def run(engine, tmp_path):
    async with Agent(engine, NODE, drivers={"raw_exec": RawExec(tmp_path)}):
        yield lambda job: outcome(engine, job)


def sh(script, *arguments):
    return {"command": "sh", "args": ["-c", script, "sh", *arguments]}


def read(directory, name):
    return "".join(path.read_text() for path in directory.glob(f"allocations/*/*/{name}"))


async def test_a_process_gets_its_variables_and_none_of_the_agents(
    run, engine, tmp_path, monkeypatch
):
    monkeypatch.setenv("ROTA_TOKEN", "not for tasks")
    await run(
        batch(
            config={"command": "env"},
            env={"URL": "http://${NOMAD_ADDR_admin-ui}/${meta.rack}/${unknown}"},
            meta={"owner": "${NOMAD_JOB_ID}"},
            ports=[Port("admin-ui", static=8080)],
            devices=[DeviceRequest("nvidia/gpu/a100", share=500)],
        )
    )
    env = dict(line.split("=", 1) for line in read(tmp_path, "stdout.log").splitlines())
    assert env["URL"] == "http://127.0.0.1:8080/r7/${unknown}"
    assert env["ROTA_PORT_admin_ui"] == env["NOMAD_PORT_admin_ui"] == "8080"
    assert env["ROTA_FENCING_TOKEN"] == str(engine.state.allocations("job")[0].position)
    assert env["NOMAD_META_OWNER"] == "${NOMAD_JOB_ID}"
    assert (env["CUDA_VISIBLE_DEVICES"], env["ROTA_DEVICES"]) == ("2", "nvidia/gpu/a100:0:500")
    assert "ROTA_TOKEN" not in env


async def test_arguments_stay_text_and_names_stay_in_the_directory(run, tmp_path):
    config = {"command": "printf", "args": ["%s|", "a b; $(echo c) *", "${NOMAD_TASK_NAME}", 5]}
    await run(of_tasks(Task("../../up", config=config)))
    assert read(tmp_path, "stdout.log") == "a b; $(echo c) *|../../up|5|"


async def test_the_payload_and_the_result_are_files(run):
    copy = sh('printf "\\357\\273\\277" | cat - "$ROTA_PAYLOAD_FILE" > "$ROTA_RESULT_FILE"')
    assert (await run(batch(config=copy, payload={"é": [1]}))).result == {"é": [1]}


async def test_tasks_share_the_allocations_directory(run):
    ended = await run(
        of_tasks(
            Task("a", lifecycle="prestart", config=sh('echo 7 > "$ROTA_ALLOC_DIR/n"')),
            Task("b", config=sh('cp "$ROTA_ALLOC_DIR/n" result.json')),
        )
    )
    assert ended.result == 7


async def test_each_failure_names_its_cause(run, engine, tmp_path):
    cases = [
        (sh("echo oh >&2; exit 3"), "it exited with status 3", 3),
        (sh("kill -9 $$"), "it was ended by signal 9", 137),
        ({"command": "secret-name"}, "could not be started: No such file", None),
        ({"command": "a\0b"}, "invalid text", None),
        ({"command": "true", "arg": []}, "unknown field `arg`", None),
        ({}, "missing required field `command`", None),
        (sh("echo done > result.json"), "its result file is not JSON", None),
        (sh("head -c 2000000 /dev/zero > result.json"), "larger than the limit", None),
    ]
    for number, (config, cause, exit_code) in enumerate(cases):
        ended = await run(batch(f"job{number}", config=config))
        assert ended.status == "failed" and cause in ended.message
        assert "secret-name" not in ended.message
        assert engine.state.allocations(ended.job)[0].exit_code == exit_code
    assert "oh\n" in read(tmp_path, "stderr.log") and "secret-name" in read(tmp_path, "stderr.log")
    other = Task("t", config={"command": "true"}, setup={"user": "somebody-else"})
    assert "another user" in (await run(of_tasks(other))).message


async def test_nothing_outlives_its_task(run, tmp_path):
    detach = "import os,time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)"
    script = """
        env -i sleep 600 & echo $! > plain
        "$1" -S -c "$2" > detached &
        until [ -s detached ]; do sleep 0.01; done
    """
    await run(batch(config=sh(script, psutil.Process().exe(), detach)))
    assert not is_alive(read(tmp_path, "plain")) and not is_alive(read(tmp_path, "detached"))


async def test_a_stop_reaches_the_whole_group_and_waits_for_it(run, engine, tmp_path):
    child = "trap 'sleep 0.1; echo tidy; exit' TERM; echo up; while :; do sleep 0.02; done"
    task = Task("t", config=sh('sh -c "$1" & wait', child), kill_timeout=seconds(60))
    await engine.submit(of_tasks(task))
    await eventually(lambda: read(tmp_path, "stdout.log"))
    await engine.stop_job("job")
    await eventually(lambda: not engine.state.job("job").live)
    assert read(tmp_path, "stdout.log") == "up\ntidy\n"


async def test_a_process_that_ignores_the_signal_is_killed(run, engine, tmp_path):
    await engine.submit(batch(config=sh("trap '' TERM; echo $$; sleep 600")))
    pid = await eventually(lambda: read(tmp_path, "stdout.log"))
    await engine.stop_job("job")
    await advance(engine, 4)
    assert is_alive(pid)
    await advance(engine, 1)
    await eventually(lambda: not engine.state.job("job").live)
    assert not is_alive(pid)


async def test_orphans_are_killed_but_not_a_stranger_with_a_recorded_pid(tmp_path):
    records = tmp_path / "running" / "rota-earlier"
    records.mkdir(parents=True)

    def spawn(**env):
        return subprocess.Popen(["sleep", "600"], env=os.environ | env, start_new_session=True)

    recorded, unrecorded, stranger = spawn(), spawn(ROTA_RAW_EXEC=str(records / "1")), spawn()
    try:
        processes.write_record(records / "0", recorded.pid)
        (records / "2").write_text(f"{stranger.pid} 1.0")
        (records / "3").write_text("")
        async with RawExec(tmp_path):
            assert (recorded.wait(30), unrecorded.wait(30), stranger.poll()) == (-9, -9, None)
    finally:
        for process in (recorded, unrecorded, stranger):
            process.kill()
            process.wait()


async def test_one_agent_uses_a_directory_at_a_time(run, engine, tmp_path):
    with pytest.raises(ConflictError, match="another agent is using"):
        await Agent(engine, NODE, drivers={"raw_exec": RawExec(tmp_path)}).__aenter__()
    with pytest.raises(InvalidInputError, match="cannot use"):
        await RawExec(tmp_path / "in-use").__aenter__()
    assert (await run(batch(config={"command": "true"}))).status == "succeeded"


async def test_only_its_own_old_directories_are_removed(run, tmp_path):
    names = "a1-20250101T000000.000000Z", "a2-20250101T000000.000000Z", "notes"
    old, recent, foreign = paths = [tmp_path / "allocations" / name for name in names]
    for path in paths:
        path.mkdir(parents=True)
    for path in (old, foreign):
        os.utime(path, (0, 0))
    await run(batch(config={"command": "true"}))
    assert (old.exists(), recent.exists(), foreign.exists()) == (False, True, True)


def test_the_machine_offers_no_more_than_its_cgroups_allow(tmp_path):
    assert this_machine(tmp_path).memory_mb == psutil.virtual_memory().total // 2**20
    files = {
        "proc/self/cgroup": "0::/a/b\n",
        "sys/fs/cgroup/a/cpu.max": "50000 100000\n",
        "sys/fs/cgroup/a/b/cpu.max": "max 100000\n",
        "sys/fs/cgroup/a/b/memory.max": f"{64 * 2**20}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    node = this_machine(tmp_path)
    assert (node.cpu, node.memory_mb) == (500, 64)
