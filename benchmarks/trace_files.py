"""Alibaba's 2023 GPU cluster trace, read from its CSV files as nodes and jobs."""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from rota import Constraint, Device, DeviceRequest, Job, Node, Operator, RotaError

NODES_FILE = "openb_node_list_gpu_node.csv"
TASKS_FILE = "openb_pod_list_default.csv"
WHOLE_GPU = 1000

Row = TypeVar("Row")
_Amount = Annotated[int, msgspec.Meta(ge=0)]


class TraceError(RotaError):
    """A trace's file cannot be used."""


class TraceNode(msgspec.Struct, frozen=True):
    sn: str
    cpu_milli: _Amount
    memory_mib: _Amount
    gpu: _Amount
    model: str = ""

    def node(self) -> Node:
        devices = [Device(f"nvidia/gpu/{self.model}", count=self.gpu)] if self.gpu else []
        return Node(self.sn, cpu=self.cpu_milli, memory_mb=self.memory_mib, devices=devices)


class TraceTask(msgspec.Struct, frozen=True):
    """Only the replay needs the columns from `qos` on."""

    name: str
    cpu_milli: _Amount
    memory_mib: _Amount
    num_gpu: _Amount
    gpu_milli: Annotated[int, msgspec.Meta(ge=0, le=WHOLE_GPU)] = 0
    gpu_spec: str = ""
    qos: str = ""
    pod_phase: str = ""
    creation_time: _Amount | None = None
    deletion_time: _Amount | None = None

    @property
    def demand(self) -> int:
        """In thousandths of a GPU."""
        return self.num_gpu * self.gpu_milli

    @property
    def models(self) -> list[str]:
        return self.gpu_spec.split("|") if self.gpu_spec else []

    def job(self, id: str, **options: Any) -> Job:
        """Rota wants at least 1 of cpu and of memory, where a few tasks state 0."""
        rule = Constraint("${device.model}", Operator.SET_CONTAINS_ANY, ",".join(self.models))
        request = DeviceRequest(
            "gpu",
            count=self.num_gpu,
            share=self.gpu_milli,
            constraints=[rule] if self.models else [],
        )
        return Job.single(
            id,
            type="batch",
            cpu=max(self.cpu_milli, 1),
            memory_mb=max(self.memory_mib, 1),
            devices=[request] if self.demand else [],
            **options,
        )


def add_trace_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the folder with the trace's CSV files")
    parser.add_argument("--nodes", default=NODES_FILE, help="the node list (%(default)s)")
    parser.add_argument("--tasks", default=TASKS_FILE, help="the task list (%(default)s)")


def read_trace(arguments: argparse.Namespace) -> tuple[list[TraceNode], list[TraceTask]]:
    nodes = read_rows(arguments.folder / arguments.nodes, TraceNode)
    tasks = read_rows(arguments.folder / arguments.tasks, TraceTask)
    if not capacity_of(nodes):
        raise TraceError(f"{arguments.nodes}: no node has a GPU")
    if not any(task.demand for task in tasks):
        raise TraceError(f"{arguments.tasks}: no task asks for a GPU")
    return nodes, tasks


def capacity_of(nodes: Sequence[TraceNode]) -> int:
    return WHOLE_GPU * sum(node.gpu for node in nodes)


def read_rows(path: Path, kind: type[Row]) -> list[Row]:
    rows = []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            for row in reader:
                cells = {column: cell for column, cell in row.items() if column and cell}
                rows.append(msgspec.convert(cells, kind, strict=False))
    except msgspec.ValidationError as error:
        raise TraceError(f"{path}, line {reader.line_num}: {error}") from None
    except (OSError, UnicodeError, csv.Error) as error:
        raise TraceError(f"cannot read {path}: {error}") from None
    return rows
