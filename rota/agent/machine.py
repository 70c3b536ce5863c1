"""What this machine has to offer."""

import platform
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from rota.projections.model.nodes import Node

CPU_OF_A_CORE = 1000
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}  # as job files spell them


def this_machine(root: Path = Path("/")) -> Node:
    """Its cpu and memory are the least that its hardware, affinity and cgroups (v2) allow."""
    process, hostname, arch = psutil.Process(), socket.gethostname(), platform.machine().lower()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    cores = cores or 1
    quotas = (CPU_OF_A_CORE * quota // period for quota, period in _limits(root, "cpu.max"))
    cpu = min([CPU_OF_A_CORE * cores, *quotas])
    memory = min([psutil.virtual_memory().total, *(n for (n,) in _limits(root, "memory.max"))])
    attributes = {
        "kernel.name": platform.system().lower(),
        "kernel.version": platform.release(),
        "cpu.arch": _ARCHITECTURES.get(arch, arch),
        "cpu.numcores": str(cores),
        "unique.hostname": hostname,
    }
    return Node(hostname, cpu=cpu, memory_mb=memory // 2**20, attributes=attributes)


def _limits(root: Path, name: str) -> Iterator[list[int]]:
    """The numbers in that file of this process's cgroup, and of each one above it."""
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for own in (Path(line.removeprefix("0::/")) for line in lines if line.startswith("0::/")):
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                yield list(map(int, (root / "sys/fs/cgroup" / group / name).read_text().split()))
