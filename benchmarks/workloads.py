"""The clusters and jobs that are measured. They mirror those that Nomad's driver makes."""

from dataclasses import dataclass, replace

from rota import Constraint, Group, Job, Node, Port, Spread, Task

RACKS = 20


@dataclass(frozen=True)
class Workload:
    """Equal nodes, and equal service jobs that ask for one dynamic port each."""

    nodes: int
    jobs: int
    count: int
    spread: bool = False
    constrained: bool = False
    task_cpu: int = 500
    task_memory_mb: int = 512

    @property
    def allocations(self) -> int:
        return self.jobs * self.count

    def scaled(self, scale: float) -> "Workload":
        jobs = scaled(self.jobs, scale)
        count = scaled(self.allocations // jobs, scale)
        return replace(self, nodes=scaled(self.nodes, scale), jobs=jobs, count=count)

    def job(self, number: int) -> Job:
        task = Task(
            "task",
            driver="raw_exec",
            config={"command": "true"},
            cpu=self.task_cpu,
            memory_mb=self.task_memory_mb,
        )
        spreads = [Spread("${meta.rack}", weight=100)] if self.spread else []
        group = Group("app", count=self.count, ports=[Port("http")], tasks=[task], spreads=spreads)
        linux = [Constraint("${attr.kernel.name}", value="linux")] if self.constrained else []
        return Job(f"job{number}", groups=[group], constraints=linux)


WORKLOADS = {
    "wide": Workload(nodes=1000, jobs=20, count=1000),
    "spread": Workload(nodes=1000, jobs=10, count=200, spread=True),
    "many": Workload(nodes=1000, jobs=2000, count=1),
}
MILLION = Workload(
    nodes=5000, jobs=1000, count=1000, constrained=True, task_cpu=100, task_memory_mb=256
)


def node(number: int) -> Node:
    return Node(
        f"n{number}",
        cpu=32_000,
        memory_mb=65_536,
        disk_mb=100_000,
        drivers=["docker", "exec", "raw_exec"],
        attributes={"kernel.name": "linux"},
        meta={"rack": f"r{number % RACKS}"},
    )


def scaled(size: int, scale: float) -> int:
    return max(1, round(size * scale))
