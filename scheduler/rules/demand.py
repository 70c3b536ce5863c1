"""What one allocation of a group asks of a node."""

from rota.projections.model.frozen import Value
from rota.projections.model.jobs import DeviceRequest, Group, Lifecycle, Port
from rota.projections.model.nodes import Node
from rota.projections.model.resources import Resources, asked_by_group, asked_by_task, peak, total

_CPU_OF_AN_UNSTATED_CORE = 1000
_PHASES = (
    (Lifecycle.PRESTART, Lifecycle.SIDECAR),
    (Lifecycle.SIDECAR, Lifecycle.MAIN, Lifecycle.POSTSTART),
    (Lifecycle.POSTSTOP,),
)


class Demand(Value, frozen=True):
    """`size` is the least that it takes on any node, without its `cores`.

    Static ports come before dynamic ones. `devices` pairs task names with their requests.
    """

    size: Resources
    cores: int
    ports: tuple[Port, ...]
    devices: tuple[tuple[str, DeviceRequest], ...]

    def size_on(self, node: Node) -> Resources:
        return (
            self.size.plus(Resources(cpu=core_cpu(node)), self.cores) if self.cores else self.size
        )


def demand_of(group: Group) -> Demand:
    tasks = group.tasks
    if len(tasks) == 1:
        size, cores = asked_by_task(tasks[0]), tasks[0].cores
    else:  # tasks of different phases never run together, so only the largest phase counts
        phases = [[task for task in tasks if task.lifecycle in phase] for phase in _PHASES]
        size = peak(total(map(asked_by_task, phase)) for phase in phases)
        cores = max(sum(task.cores for task in phase) for phase in phases)
    return Demand(
        size.plus(asked_by_group(group)),
        cores,
        tuple(sorted(group.ports, key=lambda port: port.static is None)),
        tuple([(task.name, request) for task in tasks for request in task.devices]),
    )


def core_cpu(node: Node) -> int:
    return node.cpu // node.cores if node.cores else _CPU_OF_AN_UNSTATED_CORE
