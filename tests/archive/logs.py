"""A cluster with a past."""

from datetime import timedelta

from rota import Config, Engine, Job, ManualClock, Node, Reschedule

HOUR = timedelta(hours=1)
CONFIG = Config(retire_after=timedelta(minutes=1))


def batch(id, **options):
    return Job.single(id, type="batch", reschedule=Reschedule(attempts=0), **options)


async def run(engine, job, status="complete", **news):
    """Submit the job, and have its allocations end. Gives the id of the last."""
    await engine.submit(job)
    await engine.settle()
    for each in engine.state.allocations(job.id):
        await engine.report(each.id, "running")
        await engine.report(each.id, status, **news)
    await engine.settle()
    return each.id


async def churn(engine, numbers):
    for number in numbers:
        await run(engine, batch(f"job-{number}", payload=f"secret-{number}"), result=number)
        await engine.clock.advance(HOUR)


async def write_past(store, jobs=24):
    """A service that still runs, and many jobs that were retired. Gives the clock."""
    async with Engine(store, clock=ManualClock(), config=CONFIG) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("web"))
        await churn(engine, range(jobs))
        return engine.clock
