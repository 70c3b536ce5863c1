"""Settings that decide where or when work runs under Nomad, and do not under Rota."""

from collections.abc import Iterator

from rota.jobfiles.nomad.carried import connected
from rota.jobfiles.nomad.sections import Place, Section
from rota.scheduler.rules.limits import shown

Notice = tuple[str, Place]


def unhonoured(job: Section) -> dict[str, Place]:
    """A warning for each such setting, with the first place that has it."""
    found: dict[str, Place] = {}
    for message, place in _in_job(job):
        found.setdefault(message, place)
    return found


def _if_set(section: Section, key: str, consequence: str) -> Iterator[Notice]:
    if data := section.data(key):
        value = f" {shown(data[key])}" if isinstance(data[key], str) else ""
        yield f"{key}{value} is not honoured: {consequence}", section.place_of(key)


def _in_job(job: Section) -> Iterator[Notice]:
    yield from _if_set(job, "region", "Rota schedules one cluster")
    yield from _if_set(job, "multiregion", "the job runs once, with its own counts and datacenters")
    yield from _if_set(job, "namespace", "all jobs share one set of ids")
    yield from _if_set(job, "stop", "the job runs when it is submitted")
    yield from _in_any(job)
    for task in job.each("task"):
        yield from _in_task(task)
    for group in job.each("group"):
        yield from _in_any(group)
        for volume in group.each("volume"):
            name = shown(volume.get("name", ""))
            yield f"volume {name} is not honoured: nodes without it are used too", volume.place
        for task in group.each("task"):
            yield from _in_task(task)


def _in_any(owner: Section) -> Iterator[Notice]:
    """The settings that more than one kind of block can hold."""
    yield from _if_set(owner, "vault", "nodes without Vault are used too")
    yield from _if_set(owner, "secret", "nodes without its provider are used too")
    if "consul" in owner:
        yield from _if_set(owner.one("consul"), "partition", "nodes outside it are used too")
        yield from _if_set(owner.one("consul"), "cluster", "nodes outside it are used too")
    for service in owner.each("service"):
        if (service.get("provider") or "consul") == "consul":
            yield (
                "a Consul service is not honoured: nodes without Consul are used too",
                service.place,
            )
    for service in connected(owner.each("service")):
        if any(key.lower() != "native" for key in service.get("connect")):
            yield from _if_set(service, "connect", "no proxy is added, and no room kept for one")
    for network in owner.each("network"):
        yield from _in_network(network)


def _in_network(network: Section) -> Iterator[Notice]:
    if network.get("mode") != "none":
        for message, place in _if_set(network, "mode", "nodes without it are used too"):
            yield f"network {message}", place
    yield from _if_set(network, "mbits", "bandwidth is not counted")


def _in_task(task: Section) -> Iterator[Notice]:
    resources = task.one("resources")
    yield from _in_any(task)
    yield from _in_any(resources)
    if resources.one("numa").data():
        yield from _if_set(resources, "numa", "cores are counted, not chosen")
    yield from _if_set(resources, "secrets", "its memory is not counted")
    yield from _if_set(resources, "disk", "use the group's ephemeral_disk")
    yield from _if_set(resources, "iops", "they are not counted")
    yield from _if_set(task, "schedule", "the task is not paused outside it")
    for sender in [*task.each("template"), task.one("vault")]:
        if sender.get("change_mode") == "signal":
            yield _signal("change_signal"), sender.place_of("change_signal")
    if task.get("kill_signal"):
        yield _signal("kill_signal"), task.place_of("kill_signal")


def _signal(key: str) -> str:
    return f"{key} is not honoured in placement: nodes that lack the signal are used too"
