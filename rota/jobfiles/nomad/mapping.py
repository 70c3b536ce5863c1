"""From a checked jobspec to Rota's `Job`, with Nomad's defaults spelt out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from rota.jobfiles.hcl.errors import LimitError
from rota.jobfiles.hcl.limits import Budget
from rota.jobfiles.nomad import carried, policies, rules
from rota.jobfiles.nomad.origins import Origins
from rota.jobfiles.nomad.sections import JobspecError, Place, Section
from rota.jobfiles.nomad.shapes import GROUP, TASK
from rota.jobfiles.nomad.unhonoured import unhonoured
from rota.jobfiles.slips import slips
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.jobs import DeviceRequest, Group, Job, JobType, Lifecycle, Port, Task
from rota.projections.model.policies import Parameterized, PayloadRule, Periodic
from rota.scheduler.rules.limits import MAX_NAME_LENGTH
from rota.scheduler.validation.specs import validate_job


def job_from_section(section: Section, warn: Callable[[str, Place], None]) -> Job:
    builder = _Builder(section)
    job = builder.job()
    try:
        checked = validate_job(job)
    except InvalidInputError as error:
        raise JobspecError(str(error), builder.origins.place(job, error.path)) from None
    for message, place in (unhonoured(section) | builder.notices).items():
        warn(message, place)
    for message, path in slips(job):
        warn(message, builder.origins.place(job, path))
    return checked


def unchecked_job(section: Section) -> Job:
    return _Builder(section).job()


class _Builder:
    def __init__(self, job: Section) -> None:
        self.origins = Origins()
        self.notices: dict[str, Place] = {}
        self._job = job
        self._budget = Budget()
        self._type = JobType(job.get("type", "service"))

    def job(self) -> Job:
        job = self._job
        groups = [*map(_group_of_one, job.each("task")), *job.each("group")]
        built = Job(
            job.get("id") or job.get("name", ""),
            type=self._type,
            priority=job.get("priority") or 50,
            datacenters=job.get("datacenters") or ["*"],
            pool=job.get("node_pool") or "default",
            groups=[self._group(group) for group in groups],
            spreads=rules.spreads(job, self.origins),
            periodic=self._periodic(),
            parameterized=self._parameterized(),
            extras=carried.job_extras(job),
            **self._rules(job),
            **job.pick("all_at_once", "meta"),
        )
        return self.origins.note(built, job)

    def _rules(self, owner: Section) -> dict[str, Any]:
        return {
            "constraints": rules.constraints(owner, self.origins),
            "affinities": rules.affinities(owner, self.origins),
        }

    def _periodic(self) -> Periodic | None:
        if "periodic" not in self._job:
            return None
        block = self._job.one("periodic")
        if block.get("cron") and block.get("crons"):
            raise block.error("cron", "periodic takes cron or crons, not both")
        block.places.setdefault("crons", block.place_of("cron"))
        periodic = Periodic(
            crons=[block.get("cron")] if block.get("cron") else block.get("crons", []),
            time_zone=block.get("time_zone") or "UTC",
            **block.pick("prohibit_overlap", "enabled"),
        )
        return self.origins.note(periodic, block)

    def _parameterized(self) -> Parameterized | None:
        if "parameterized" not in self._job:
            return None
        block = self._job.one("parameterized")
        payload = PayloadRule(block.get("payload", "optional"))
        built = Parameterized(payload=payload, **block.pick("meta_required", "meta_optional"))
        return self.origins.note(built, block)

    def _group(self, group: Section) -> Group:
        disk = group.one("ephemeral_disk")
        if not group.each("task"):
            group = replace(group, values=group.values | {"task": list(self._gateways(group))})
        ports, labels = self._ports(group)
        tasks = zip(group.each("task"), labels, strict=True)
        built = Group(
            group.get("name", ""),
            count=group.get("count", group.one("scaling").get("min", 1)),
            tasks=[self._task(task, group, own if len(labels) > 1 else {}) for task, own in tasks],
            ports=ports,
            disk_mb=disk.get("size", 300),
            sticky=disk.get("sticky", False) or disk.get("migrate", False),
            spreads=rules.spreads(group, self.origins),
            reschedule=self._policy(policies.reschedule, "reschedule", group),
            update=self._policy(policies.update, "update", group),
            migrate=self._policy(policies.migrate, "migrate", group),
            disconnect=self.origins.note(policies.disconnect(group), group.one("disconnect")),
            time_limit=group.get("max_run_duration") or None,
            setup=carried.group_setup(group),
            extras=carried.group_extras(group),
            **self._rules(group),
            **group.pick("meta"),
        )
        return self.origins.note(built, group.over(disk))

    def _gateways(self, group: Section) -> Iterator[Section]:
        """Nomad adds a task for each Connect gateway, so their group needs none of its own."""
        for service in carried.connected(group.each("service")):
            if any(key.lower() == "gateway" for key in service.get("connect")):
                name = f"connect-gateway-{service.get('name') or group.get('name', '')}"
                message = f"a gateway is not honoured: the task {shown(name)} only stands in for it"
                self.notices[f"{message}, with the driver docker and no config"] = service.place
                yield Section(TASK, service.place, {"name": name, "driver": "docker"})

    def _policy(self, build: Callable[[Section, JobType], Any], key: str, group: Section) -> Any:
        settings = group.one(key).over(self._job.one(key))
        return self.origins.note(build(settings, self._type), settings)

    def _ports(self, group: Section) -> tuple[list[Port], list[dict[str, str]]]:
        """The group's ports and then its tasks', and what became of each task's own labels."""
        ports = [self._port(port, port.get("label", "")) for port in _ports_of(group)]
        of_tasks: list[dict[str, str]] = []
        taken: set[str] = set()
        for task in group.each("task"):
            of_tasks.append(labels := {})
            for port in _ports_of(task.one("resources")):
                label = own = port.get("label", "")
                if own in taken:
                    label = f"{task.get('name', '')[:MAX_NAME_LENGTH]}_{own}"
                    message = f"two tasks have a port of the same label, so one becomes {label!r}"
                    self.notices[f"{message} outside its task"] = port.place
                labels[own] = label
                ports.append(self._port(port, label))
            taken.update(labels)
        return ports, of_tasks

    def _port(self, port: Section, label: str) -> Port:
        built = Port(
            label,
            static=port.get("static") or None,
            to=_if_positive(port.get("to", 0)),
            host_network=port.get("host_network") or "default",
            **port.pick("ignore_collision"),
        )
        return self.origins.note(built, port)

    def _task(self, task: Section, group: Section, own_ports: dict[str, str]) -> Task:
        resources = task.one("resources")
        if resources.get("cpu") and resources.get("cores"):
            raise resources.error("cores", "a task asks for cpu or for cores, not both")
        built = Task(
            task.get("name", ""),
            cpu=0 if resources.get("cores") else resources.get("cpu", 100),
            cores=resources.get("cores", 0),
            memory_mb=resources.get("memory", 300),
            memory_max_mb=_if_positive(resources.get("memory_max", 0)),
            devices=[self._device(device) for device in resources.each("device")],
            lifecycle=_lifecycle(task),
            setup=self._setup(task, group),
            extras=carried.task_extras(task, group, self._type, own_ports),
            **self._rules(task),
            **task.pick("driver", "config", "env", "meta"),
            **(task.pick("kill_timeout") if task.get("kill_timeout") else {}),
        )
        return self.origins.note(built, task.over(resources))

    def _setup(self, task: Section, group: Section) -> dict[str, Any]:
        """Each task gets a copy of what it inherits, so a small file could make a huge job."""
        setup = carried.task_setup(task, group, self._job)
        try:
            self._budget.weigh(setup)
        except LimitError as error:
            raise JobspecError(str(error), task.place) from None
        return setup

    def _device(self, device: Section) -> DeviceRequest:
        built = DeviceRequest(device.get("name", ""), **device.pick("count"), **self._rules(device))
        return self.origins.note(built, device)


def _group_of_one(task: Section) -> Section:
    """A task written straight into the job gets a group of the same name."""
    return Section(GROUP, task.place, {"name": task.get("name"), "task": [task]})


def _ports_of(owner: Section) -> list[Section]:
    """Static ports first, since the JSON form keeps no order between the two kinds."""
    ports = [port for network in owner.each("network") for port in network.each("port")]
    return sorted(ports, key=lambda port: not port.get("static"))


def _if_positive(number: int) -> int | None:
    return number if number > 0 else None


def _lifecycle(task: Section) -> Lifecycle:
    block = task.one("lifecycle")
    if block.get("sidecar") and "hook" not in block:
        raise block.error("hook", "a sidecar needs a hook: prestart or poststart")
    if block.get("sidecar") and block.get("hook") == "prestart":
        return Lifecycle.SIDECAR
    return Lifecycle(block.get("hook", "main"))
