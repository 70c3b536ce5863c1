"""Settings that decide where, when or how work runs under Nomad, and do not under Rota."""

import re
import signal
from collections.abc import Iterator, Mapping
from datetime import timedelta

from rota.jobfiles.nomad.carried import changed_restart, connected, payload_path
from rota.jobfiles.nomad.policies import disconnect
from rota.jobfiles.nomad.sections import Place, Section
from rota.projections.errors import shown
from rota.projections.model.jobs import JobType
from rota.scheduler.rules.operators import is_node_target

Notice = tuple[str, Place]

# For each kind of block, its keys that are warned of whenever they are set, and what follows.
_OF_JOBS = {
    "region": "Rota schedules one cluster",
    "multiregion": "the job runs once, with its own counts and datacenters",
    "namespace": "all jobs share one set of ids",
    "stop": "the job runs when it is submitted",
}
_OF_ANY = {
    "vault": "tasks get no token, and nodes without Vault are used too",
    "secret": "nothing is fetched, and nodes without its provider are used too",
    "scaling": "nothing scales the job, and `scale` is not held to its limits",
}
_OF_CONSUL = {
    "partition": "nodes outside it are used too",
    "cluster": "nodes outside it are used too",
    "namespace": "nothing is registered in Consul",
}
_OF_SERVICES = {
    "check": "it is not run, so a process is healthy as long as it stays up",
    "check_restart": "no check is run, so none restarts the task",
}
_OF_DISKS = {
    "sticky": "a replacement prefers the same node, but gets none of the files",
    "migrate": "a replacement gets none of the files",
}
_OF_NETWORKS = {
    "mbits": "bandwidth is not counted",
    "hostname": "a process has its node's",
    "dns": "a process uses its node's",
    "cni": "no plugin is run",
}
_OF_RESOURCES = {
    "secrets": "its memory is not counted",
    "disk": "use the group's ephemeral_disk",
    "iops": "they are not counted",
}
_OF_TASKS = {
    "schedule": "the task is not paused outside it",
    "template": "no file or variable is rendered, unless a driver of yours does it",
    "artifact": "nothing is downloaded, unless a driver of yours does it",
    "volume_mount": "nothing is mounted, unless a driver of yours does it",
    "user": "raw_exec fails a task that asks for another user than its agent's",
    "csi_plugin": "the task runs, but serves no volumes",
    "action": "no command runs it",
    "kind": "the task runs as any other",
}
_RAW_EXEC_KEYS = ("command", "args", "work_dir")
_USUAL_STAGGER = timedelta(seconds=30)

_NEVER_SET = re.compile(
    r"\$\{?\s*(NOMAD_(?:CPU_CORES|TOKEN|UNIX_ADDR|PARENT_CGROUP)"
    r"|NOMAD_(?:UPSTREAM|ENVOY|ALLOC_INTERFACE)_\w*|VAULT_TOKEN|CONSUL_(?:HTTP_)?TOKEN)\b"
    r"|\$\{\s*((?:node|secret)\.[^${}\s]*+)\s*\}"
)
_BARE_WORD = re.compile(r"\$\{([a-z_][\w-]*)\}")  # what a word becomes without its quotes


def unhonoured(job: Section) -> dict[str, Place]:
    """A warning for each such setting, with the first place that has it."""
    found: dict[str, Place] = {}
    for message, place in _in_job(job):
        found.setdefault(message, place)
    return found


def _notice(section: Section, key: str, consequence: str) -> Notice:
    return f"{key} is not honoured: {consequence}", section.place_of(key)


def _if_set(section: Section, consequences: Mapping[str, str]) -> Iterator[Notice]:
    for key, value in section.data(*consequences).items():
        name = f"{key} {shown(value)}" if isinstance(value, str) else key
        yield f"{name} is not honoured: {consequences[key]}", section.place_of(key)


def _in_job(job: Section) -> Iterator[Notice]:
    job_type = JobType(job.get("type", "service"))
    yield from _if_set(job, _OF_JOBS)
    for key in job.data("vault_token", "consul_token"):  # whose values are not for showing
        yield _notice(job, key, "it is dropped")
    if any("${" in value for value in job.get("meta", {}).values()):
        consequence = "only the meta of a group or a task is filled in"
        yield f"a reference in the job's meta is not honoured: {consequence}", job.place_of("meta")
    yield from _in_any(job, job_type)
    for task in job.each("task"):
        yield from _in_task(task, job_type)
    for group in job.each("group"):
        yield from _in_group(group, job_type)


def _in_group(group: Section, job_type: JobType) -> Iterator[Notice]:
    yield from _in_any(group, job_type)
    yield from _if_set(group.one("ephemeral_disk"), _OF_DISKS)
    yield from _in_references(group, "meta")
    if (policy := disconnect(group)) and not policy.replace and not policy.lost_after:
        consequence = "without lost_after, the work of a silent node is lost and replaced"
        if "replace" in group.one("disconnect"):
            yield _notice(group.one("disconnect"), "replace", consequence)
        else:
            yield _notice(group, "prevent_reschedule_on_lost", consequence)
    for volume in group.each("volume"):
        name = shown(volume.get("name", ""))
        yield f"volume {name} is not honoured: nodes without it are used too", volume.place
    for task in group.each("task"):
        yield from _in_task(task, job_type)


def _in_any(owner: Section, job_type: JobType) -> Iterator[Notice]:
    """The settings that more than one kind of block can hold."""
    yield from _if_set(owner, _OF_ANY)
    if "consul" in owner:
        yield from _if_set(owner.one("consul"), _OF_CONSUL)
    stagger = owner.one("update").get("stagger") if "update" in owner else None
    if stagger and not (stagger == _USUAL_STAGGER and _is_json(owner)):
        yield _notice(owner.one("update"), "stagger", "health alone paces a rollout")
    if "restart" in owner and _asks_for_restarts(owner.one("restart"), job_type):
        follows = "reschedule decides what follows"
        if job_type in (JobType.SYSTEM, JobType.SYSBATCH):
            follows = f"a {job_type} job has no reschedule either"
        yield _notice(owner, "restart", f"a failed task is not restarted in place, and {follows}")
    for service in owner.each("service"):
        yield from _in_service(service)
    for network in owner.each("network"):
        yield from _in_network(network)


def _asks_for_restarts(restart: Section, job_type: JobType) -> bool:
    if restart.get("attempts") == 0 and restart.get("mode") != "delay":
        return False
    return bool(changed_restart(restart, job_type) if _is_json(restart) else restart.values)


def _is_json(section: Section) -> bool:
    """Nomad's JSON states every default, so that these say nothing of what its author wants."""
    return isinstance(section.place, tuple)


def _in_service(service: Section) -> Iterator[Notice]:
    yield from _if_set(service, _OF_SERVICES)
    if any("check_restart" in check for check in service.each("check")):
        yield _notice(service, "check_restart", _OF_SERVICES["check_restart"])
    if (service.get("provider") or "consul") == "consul":
        consequence = "it is not registered, and nodes without Consul are used too"
        yield f"a Consul service is not honoured: {consequence}", service.place
    elif service.data("name", "port", "address", "tags"):
        yield "a service is not honoured: it is not registered anywhere", service.place
    if connected([service]) and any(key.lower() != "native" for key in service.get("connect")):
        yield _notice(service, "connect", "no proxy is added, and no room kept for one")


def _in_network(network: Section) -> Iterator[Notice]:
    consequence = "a process shares its node's network, and nodes without that mode are used too"
    for message, place in _if_set(network, {"mode": consequence}):
        yield f"network {message}", place
    yield from _if_set(network, _OF_NETWORKS)
    for port in network.each("port"):
        if port.get("to", 0) > 0 and port.get("to") != port.get("static"):
            consequence = "nothing is forwarded, and NOMAD_PORT_ holds the host's port"
            yield f"a port's `to` is not honoured: {consequence}", port.place_of("to")


def _in_task(task: Section, job_type: JobType) -> Iterator[Notice]:
    yield from _in_any(task, job_type)
    yield from _if_set(task, _OF_TASKS)
    yield from _in_resources(task.one("resources"), job_type)
    yield from _in_signals(task)
    yield from _in_references(task, "config", "env", "meta")
    if task.one("logs").get("disabled") or task.one("logs").get("enabled") is False:
        yield _notice(task, "logs", "output cannot be turned off")
    if any(one.data("env", "file", "filepath") for one in task.each("identity")):
        yield _notice(task, "identity", "the task gets no token")
    if (file := task.one("dispatch_payload").get("file")) and payload_path(file) is None:
        yield _notice(task, "dispatch_payload", "it leads out of the task's directory, which fails")
    for key in task.get("config", {}) if task.get("driver") == "raw_exec" else ():
        if key not in _RAW_EXEC_KEYS:
            message = f"config {shown(key)} is not honoured: raw_exec fails a task that has it"
            yield message, task.place_of("config")


def _in_resources(resources: Section, job_type: JobType) -> Iterator[Notice]:
    yield from _in_any(resources, job_type)
    yield from _if_set(resources, _OF_RESOURCES)
    if resources.one("numa").data():
        yield _notice(resources, "numa", "cores are counted, not chosen")
    if resources.get("memory_max") == -1:
        yield _notice(resources, "memory_max", "a driver is told of no limit above memory")


def _in_signals(task: Section) -> Iterator[Notice]:
    in_placement = "is not honoured in placement: nodes that lack the signal are used too"
    for sender in [*task.each("template"), task.one("vault")]:
        if sender.get("change_mode") == "signal":
            yield f"change_signal {in_placement}", sender.place_of("change_signal")
    if name := task.get("kill_signal"):
        if name.upper() in signal.Signals.__members__:
            yield f"kill_signal {in_placement}", task.place_of("kill_signal")
        else:
            yield _notice(task, "kill_signal", f"{shown(name)} is no signal, so raw_exec fails")


def _in_references(owner: Section, *keys: str) -> Iterator[Notice]:
    defined = {*owner.get("env", ()), "node.region"}
    for key in keys:
        for text in _texts(owner.get(key)):
            for found in _NEVER_SET.finditer(text):
                name = found[1] or found[2]
                if name not in defined and not is_node_target(f"${{{name}}}"):
                    yield f"{shown(name)} is not honoured: nothing sets it", owner.place_of(key)
            if (word := _BARE_WORD.fullmatch(text)) and word[1] not in defined:
                message = f"nothing fills in {shown(text)}; if it is a word, put it in quotes"
                yield message, owner.place_of(key)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
