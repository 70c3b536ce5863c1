"""The two best policies of Weng et al. (USENIX ATC 2023), as scores that any user could write."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.trace_files import WHOLE_GPU, TraceNode, TraceTask
from rota.scheduler import Candidates, DeviceScores

Floats = NDArray[np.float64]


def best_fit(candidates: Candidates) -> Floats:
    """The node with the least cpu and GPU left, each as a part of the largest node's."""
    gpus = candidates.free_devices
    left: Floats = gpus.sum(axis=1) / (WHOLE_GPU * gpus.shape[1])
    return 1 - (left + candidates.free_cpu / candidates.cpu.max()) / 2


class FragmentationGradientDescent:
    """The node and GPU where fragmentation grows least. It is told the whole mix beforehand."""

    def __init__(self, tasks: Sequence[TraceTask], nodes: Sequence[TraceNode]) -> None:
        # Tasks without a GPU find everything fragmented wherever they go, so they rank nothing.
        shapes = Counter(
            (task.cpu_milli, task.num_gpu, task.gpu_milli, tuple(task.models))
            for task in tasks
            if task.demand
        )
        self._weights = np.array(list(shapes.values())) / len(tasks)
        self._cpu, self._count, share = np.array([shape[:3] for shape in shapes]).T
        self._shares, self._share_of = np.unique(share, return_inverse=True)
        models = sorted({node.model for node in nodes})
        by_name = sorted(nodes, key=lambda node: node.sn)
        self._model = np.array([models.index(node.model) for node in by_name])
        self._suits = np.array([[not s[3] or model in s[3] for s in shapes] for model in models])
        self._known: dict[bytes, float] = {}
        self._losses: dict[tuple[int, int, int], dict[bytes, tuple[float, int]]] = {}

    def __call__(self, candidates: Candidates) -> DeviceScores:
        task = candidates.group.tasks[0]
        gpus = (task.devices[0].count, task.devices[0].share) if task.devices else (0, 0)
        free = candidates.free_devices
        roomy = (candidates.free_cpu >= task.cpu) & ((free >= gpus[1]).sum(axis=1) >= gpus[0])
        table = np.column_stack([self._model, candidates.free_cpu, free])[roomy]
        keys = table.view(f"V{table.itemsize * table.shape[1]}").ravel().tolist()
        known = self._losses.setdefault((task.cpu, *gpus), {})
        for key in set(keys).difference(known):
            known[key] = self._least_loss(np.frombuffer(key), task.cpu, *gpus)
        answers = np.zeros((len(free), 2))
        answers[roomy] = np.array([known[key] for key in keys]).reshape(-1, 2)
        return DeviceScores(
            terms=-answers[:, 0] / (WHOLE_GPU * free.shape[1]), devices=answers[:, 1]
        )

    def _least_loss(self, node: Floats, cpu: int, count: int, share: int) -> tuple[float, int]:
        """Free capacity falls alike everywhere, so fragments grow least where least use is lost."""
        gaps, options = node[2:], []
        for gap in np.unique(gaps[gaps >= share]) if count else [0]:
            columns = np.flatnonzero(gaps == gap)[:count]
            after = node.copy()
            after[1] -= cpu
            after[2 + columns] -= share
            options.append((self._usable(node) - self._usable(after), columns[0] if count else -1))
        return min(options, key=lambda option: option[0])

    def _usable(self, node: Floats) -> float:
        """The free capacity that is not fragmented. A node is its model, its cpu and its gaps."""
        if (key := node.tobytes()) not in self._known:
            large = node[2:] >= self._shares[:, None]
            fits = (large.sum(axis=1)[self._share_of] >= self._count) & (self._cpu <= node[1])
            room = (large @ node[2:])[self._share_of]
            self._known[key] = float((room * (fits & self._suits[int(node[0])])) @ self._weights)
        return self._known[key]
