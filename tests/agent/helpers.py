import asyncio
from datetime import timedelta

import psutil

from rota import Group, Job, Node, Reschedule, StoreError
from rota.agent import Agent

NEVER = Reschedule(attempts=0)


def seconds(count):
    return timedelta(seconds=count)


async def advance(engine, count=0):
    await engine.clock.advance(seconds(count))


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (found := condition()):
            await asyncio.sleep(0.005)
    return found


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def agent(link, driver, name="n1", **fields):
    return Agent(link, Node(name, **fields), drivers={"test": driver})


def batch(id="job", **options):
    return Job.single(id, type="batch", **{"reschedule": NEVER} | options)


def of_tasks(*tasks, type="batch", **options):
    return Job("job", type=type, groups=[Group("g", tasks=tasks, reschedule=NEVER, **options)])


async def outcome(engine, job):
    await engine.submit(job)
    async with asyncio.timeout(60):
        return await engine.wait(job.id)


class Forever:
    """A driver whose tasks run until they are stopped, and then take `linger` seconds."""

    def __init__(self, linger=0):
        self.started, self.running, self._linger = [], {}, linger

    async def __call__(self, task):
        self.started.append(task.allocation.id)
        self.running[task.allocation.id] = task
        try:
            await asyncio.Event().wait()
        finally:
            try:
                await task.clock.sleep_until(task.clock.now() + seconds(self._linger))
            finally:
                del self.running[task.allocation.id]


class Wire:
    """An engine behind a network that can be cut, can hang, or can lose the answers to reports."""

    def __init__(self, engine):
        self.clock, self._engine = engine.clock, engine
        self.is_cut = self.hangs = False
        self.answers_to_lose = 0

    def __getattr__(self, name):
        async def call(*arguments, **options):
            await self._pass()
            answer = await getattr(self._engine, name)(*arguments, **options)
            await self._pass()
            if name == "report" and self.answers_to_lose:
                self.answers_to_lose -= 1
                raise StoreError("the answer was lost")
            return answer

        return call

    async def _pass(self):
        if self.hangs:
            await asyncio.Event().wait()
        if self.is_cut:
            raise StoreError("the wire is cut")
