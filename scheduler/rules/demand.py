"""What one allocation of a group asks of a node."""

from collections.abc import Sequence
from operator import attrgetter

from rota.projections.model.frozen import Value
from rota.projections.model.jobs import DeviceRequest, Group, Lifecycle, Port, Task
from rota.projections.model.nodes import Node
from rota.projections.model.resources import Amounts

_CPU_OF_AN_UNSTATED_CORE = 1000
_PHASES = (
    (Lifecycle.PRESTART, Lifecycle.SIDECAR),
    (Lifecycle.SIDECAR, Lifecycle.MAIN, Lifecycle.POSTSTART),
    (Lifecycle.POSTSTOP,),
)


class Demand(Value, frozen=True):
    """Static ports come before dynamic ones. `devices` pairs task names with their requests."""

    cpu: int
    cores: int
    memory_mb: int
    disk_mb: int
    ports: tuple[Port, ...]
    devices: tuple[tuple[str, DeviceRequest], ...]

    def cpu_on(self, node: Node) -> int:
        return self.cpu + self.cores * core_cpu(node) if self.cores else self.cpu

    @property
    def amounts(self) -> Amounts:
        """The least that it takes on any node."""
        devices = sum(request.count * request.share for _, request in self.devices)
        return Amounts(self.cpu, self.memory_mb, self.disk_mb, devices)


def demand_of(group: Group) -> Demand:
    tasks = group.tasks
    return Demand(
        _peak(tasks, "cpu"),
        _peak(tasks, "cores"),
        _peak(tasks, "memory_mb"),
        group.disk_mb,
        tuple(sorted(group.ports, key=lambda port: port.static is None)),
        tuple((task.name, request) for task in tasks for request in task.devices),
    )


def core_cpu(node: Node) -> int:
    return node.cpu // node.cores if node.cores else _CPU_OF_AN_UNSTATED_CORE


def _peak(tasks: Sequence[Task], field: str) -> int:
    """Tasks of different phases never run together, so only the largest phase counts."""
    amount = attrgetter(field)
    if len(tasks) == 1:
        return int(amount(tasks[0]))
    return max(sum(amount(task) for task in tasks if task.lifecycle in phase) for phase in _PHASES)
