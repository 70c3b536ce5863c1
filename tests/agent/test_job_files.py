"""The settings of Nomad's job files that an agent acts on."""

import asyncio
import json

import pytest

from rota import Agent, Node, RawExec
from tests.agent.helpers import Forever, advance, seconds
from tests.jobfiles.test_nomad_mapping import read

NODE = Node("n1", cpu=8000, cores=4, meta={"rack/row": "7"})


def job_file(*tasks, job="", group=""):
    """`;` stands for a line break."""
    blocks = "".join(f'task "t{n}" {{;{task};}};' for n, task in enumerate(tasks))
    job += ';type = "batch";reschedule { attempts = 0 }'
    text = f'job "j" {{;{job};group "g" {{;{group};{blocks}}};}};'
    return read(text.replace(";", "\n"))


def saying(*words):
    """A task whose result is its arguments."""
    script = """printf '"%s"' "$*" > "$ROTA_RESULT_FILE" """
    return f'config {{;command = "sh";args = {json.dumps(["-c", script, "sh", *words])};}};'


@pytest.fixture
async def run(engine, tmp_path):
    async def run(job, **arguments):
        receipt = await engine.submit(job)
        if job.parameterized:
            receipt = await engine.dispatch(job.id, **arguments)
        if job.periodic:
            await advance(engine, 60)
            [child] = set(engine.state.jobs) - {job.id}
        return await asyncio.wait_for(engine.wait(child if job.periodic else receipt.job), 60)

    async with Agent(engine, NODE, drivers={"raw_exec": RawExec(tmp_path, env={"HOME": "/h"})}):
        yield run


@pytest.mark.parametrize(
    ("reference", "value"),
    [
        ("${NOMAD_NAMESPACE} ${NOMAD_REGION} ${node.region}", "default eu eu"),
        ("${NOMAD_MEMORY_MAX_LIMIT} ${NOMAD_CPU_LIMIT}", "900 4000"),
        ("${NOMAD_ALLOC_PORT_http} ${HOME} ${BIN}", "80 /h /h/bin"),
        ('${env["NOMAD_DC"]} ${meta["rack/row"]}', "dc1 7"),
        ("${NOMAD_META_where} ${t0_NAME}", "n1/0 x"),
        ("${NOMAD_JOB_PARENT_ID}", "${NOMAD_JOB_PARENT_ID}"),
    ],
)
async def test_references_are_filled_in(run, reference, value):
    task = saying("WORD").replace("WORD", reference) + (
        'env = {BIN = "${HOME}/bin", "${NOMAD_TASK_NAME}_NAME" = "x"};'
        "resources {;cores = 2;memory_max = 900;}"
    )
    group = (
        'meta { where = "${node.unique.name}/${NOMAD_ALLOC_INDEX}" };'
        'network {;port "http" { static = 80 };}'
    )
    assert (await run(job_file(task, job='region = "eu"', group=group))).result == value


@pytest.mark.parametrize("job", ["parameterized {}", 'periodic { cron = "* * * * *" }'])
async def test_a_child_is_told_its_parent(run, job):
    assert (await run(job_file(saying("${NOMAD_JOB_PARENT_ID}"), job=job))).result == "j"


async def test_optional_meta_is_empty_unless_it_is_given_or_has_a_default(run):
    task = saying("${NOMAD_META_a}|${NOMAD_META_b}|${NOMAD_META_c}|${NOMAD_META_C}")
    job = job_file(task, job='meta { b = 2 };parameterized { meta_optional = ["a", "b", "c"] }')
    assert (await run(job, meta={"a": "${HOME}"})).result == "${HOME}|2||"


async def test_tasks_that_share_a_label_each_have_their_own_port(run):
    def task(port):
        words = saying("${NOMAD_PORT_http}", "${NOMAD_PORT_t0_http}", "${NOMAD_PORT_t1_http}")
        return words + f'resources {{;network {{;port "http" {{ static = {port} }};}};}}'

    assert (await run(job_file(task(80), task(81)))).result == {"t0": "80 80 81", "t1": "81 80 81"}


async def test_a_driver_is_given_its_tasks_own_port(engine):
    port = 'resources {;network {;port "http" {};};}'
    drivers = {"own": lambda task: asyncio.sleep(0, task.ports["http"])}
    async with Agent(engine, NODE, drivers=drivers):
        await engine.submit(job_file(port, port))
        assert len(set((await engine.wait("j")).result.values())) == 2


def copying(file, source):
    config = f'config {{;command = "cp";args = ["{source}", "${{NOMAD_RESULT_FILE}}"];}}'
    return job_file(f'{config};dispatch_payload {{ file = "{file}" }}', job="parameterized {}")


@pytest.mark.parametrize(
    ("file", "source", "payload"),
    [
        ("in/order", "${NOMAD_TASK_DIR}/in/order", '["é"]'),
        ("payload.json", "local/payload.json", '["é"]'),
        ("/order", "local/order", ["é"]),
    ],
)
async def test_a_dispatched_payload_is_in_the_file_that_is_named(run, file, source, payload):
    assert (await run(copying(file, source), payload=payload)).result == ["é"]


async def test_a_payload_is_not_written_outside_the_tasks_directory(run, tmp_path):
    ended = await run(copying("a/../../order", "x"), payload="1")
    assert "within the task's directory" in ended.message
    assert not list(tmp_path.glob("allocations/*/order"))


async def test_a_task_has_a_directory_for_secrets(run):
    task = 'config {;command = "test";args = ["-d", "${NOMAD_SECRETS_DIR}"];}'
    assert (await run(job_file(task))).status == "succeeded"


async def test_a_stop_waits_for_the_groups_delay_and_then_for_each_tasks(engine):
    stopped = {}

    async def serve(task):
        try:
            await asyncio.Event().wait()
        finally:
            stopped[task.task.name] = task.clock.now() - asked

    async with Agent(engine, NODE, drivers={"own": serve}):
        for delay in ("1h", "30s"):  # the second is an update in place
            tasks = f'shutdown_delay = "{delay}"', ""
            await engine.submit(job_file(*tasks, group='shutdown_delay = "5s"'))
            await advance(engine, 1)
        asked = engine.clock.now()
        await engine.stop_job("j")
        await advance(engine, 60)
    assert stopped == {"t0": seconds(35), "t1": seconds(5)}


async def test_an_agent_that_leaves_cuts_a_delay_short(engine):
    async with asyncio.timeout(60), Agent(engine, NODE, drivers={"own": (driver := Forever())}):
        await engine.submit(job_file('shutdown_delay = "1h"'))
        await advance(engine, 1)
        await engine.stop_job("j")
        await advance(engine, 1)
        assert driver.running
    assert not driver.running
