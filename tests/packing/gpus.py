"""Short ways to write nodes and jobs with GPUs."""

from rota import Algorithm, Config, Device, DeviceRequest, Job, Node

PACKING = Config(algorithm=Algorithm.DEVICEPACK)


def node(name, *, cpu=64_000, memory_mb=64_000, **models):
    devices = [Device(f"nvidia/gpu/{model}", count=count) for model, count in models.items()]
    return Node(name, cpu=cpu, memory_mb=memory_mb, devices=devices)


def job(id, share=1000, *, gpus=1, model=None, **options):
    request = DeviceRequest(f"nvidia/gpu/{model}" if model else "gpu", count=gpus, share=share)
    return Job.single(id, type="batch", devices=[request] if gpus else [], **options)


async def teach(cluster, *jobs):
    """Put jobs into the state without letting them hold anything."""
    await cluster.submit(*jobs)
    for each in jobs:
        await cluster.engine.stop_job(each.id)
    await cluster.acknowledge()


def cards(cluster, id):
    """The node, model and index of each device that the job's active allocations hold."""
    return [
        (each.node, grant.name.rpartition("/")[2], grant.index)
        for each in cluster.active(id)
        for grant in each.claim.devices
    ]
