"""What Rota only carries: `setup`, whose change replaces allocations in Nomad, and `extras`."""

import posixpath
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rota.jobfiles.nomad.sections import Section
from rota.projections.model.durations import format_duration
from rota.projections.model.jobs import JobType

Data = dict[str, Any]

_SERVICE_RESTART = {"attempts": 2, "interval": "30m", "delay": "15s", "mode": "fail"}
_BATCH_RESTART = _SERVICE_RESTART | {"attempts": 3, "interval": "24h"}


def _present(**parts: Any) -> Data:
    return {key: part for key, part in parts.items() if part}


def job_extras(job: Section) -> Data:
    name = job.get("name") if job.get("name") != job.get("id") else None
    return job.data("region", "namespace", "multiregion", "ui") | _present(name=name)


def group_setup(group: Section) -> Data:
    services = group.each("service")
    return _present(
        network=_networks(group.each("network")),
        volume={volume.get("name", ""): volume.data() for volume in group.each("volume")},
        consul=group.one("consul").data(),
        connect=[service.data("name", "port", "connect") for service in connected(services)],
        ephemeral_disk=group.one("ephemeral_disk").data("migrate"),
    )


def group_extras(group: Section) -> Data:
    return group.data("service", "scaling", "shutdown_delay")


def task_setup(task: Section, group: Section, job: Section) -> Data:
    """A task without a `vault` block has its group's, or else its job's. Secrets add up."""
    resources, logs = task.one("resources"), task.one("logs")
    vault = task.get("vault") or group.get("vault") or job.get("vault")
    identities = [identity.data() for identity in task.each("identity")]
    return (
        task.data("user", "artifact", "template", "volume_mount", "csi_plugin")
        | ({"vault": vault.data()} if vault else {})
        | _present(
            consul=task.one("consul").data(),
            secret=[one.data() for owner in (task, group, job) for one in owner.each("secret")],
            identity=sorted(filter(None, identities), key=lambda one: one.get("name", "")),
            resources=resources.data("numa", "secrets"),
            network=_networks(resources.each("network")),
            logs_disabled=logs.get("disabled") or logs.get("enabled") is False,
            render_templates=_restart(task, group).get("render_templates"),
        )
    )


def task_extras(task: Section, group: Section, job_type: JobType, own_ports: Data) -> Data:
    keys = "service leader kind kill_signal shutdown_delay dispatch_payload scaling action schedule"
    lifecycle = task.one("lifecycle")
    return task.data(*keys.split()) | _present(
        restart=changed_restart(_restart(task, group), job_type),
        own_ports=own_ports,
        logs=task.one("logs").data("max_files", "max_file_size"),
        sidecar=lifecycle.get("hook") == "poststart" and lifecycle.get("sidecar"),
    )


def payload_path(file: str) -> str | None:
    """Where a `dispatch_payload` goes, below the task's directory. None if it leads out of that."""
    path = posixpath.normpath(file.lstrip("/"))
    return None if path.split("/")[0] in (".", "..") else path


def connected(services: Sequence[Section]) -> list[Section]:
    return [service for service in services if service.get("connect")]


def _networks(networks: Sequence[Section]) -> list[Data]:
    settings = [network.data("mode", "hostname", "dns", "cni", "mbits") for network in networks]
    return [one for one in settings if one]


def _restart(task: Section, group: Section) -> Section:
    return task.one("restart").over(group.one("restart"))


def changed_restart(restart: Section, job_type: JobType) -> Data:
    is_service = job_type in (JobType.SERVICE, JobType.SYSTEM)
    default = _SERVICE_RESTART if is_service else _BATCH_RESTART
    given = {
        key: format_duration(value) if isinstance(value, timedelta) else value
        for key, value in restart.pick(*default).items()
    }
    return {key: value for key, value in given.items() if value != default[key]}
