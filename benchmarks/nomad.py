"""The same workloads on a real Nomad server, through a driver that is kept outside Rota."""

import importlib
import os
import shutil
import sys
from pathlib import Path

from benchmarks.instruments import Figures, require
from benchmarks.workloads import Workload


def missing(driver: Path) -> str | None:
    """Why Nomad cannot be measured, if it cannot."""
    if not shutil.which(os.environ.get("NOMAD", "nomad")):
        return "there is no Nomad binary; set NOMAD or put nomad on PATH"
    if not all((driver / name).is_file() for name in ("bench.py", "cluster.py")):
        return f"{driver} has no bench.py and cluster.py; name their folder with --nomad-driver"
    return None


def rate(driver: Path, workload: Workload) -> Figures:
    sys.path.insert(0, str(driver))
    bench = importlib.import_module("bench")
    sizes = (bench.TASK_CPU, bench.TASK_MEMORY_MB)
    require("the driver's task size", sizes, (workload.task_cpu, workload.task_memory_mb))
    same = bench.Workload(workload.nodes, workload.jobs, workload.count, workload.spread)
    figures: Figures = bench.measure(same)
    require("Nomad's allocations", figures["placed"], workload.allocations)
    return figures
