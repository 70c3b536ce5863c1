"""What the parts of one run share: its settings, its empty stores and its raw figures."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.instruments import Figures, in_new_process

NewStore = Callable[[], AbstractContextManager[str]]


@dataclass
class Bench:
    """`nomad_driver` is None where Nomad is not to be run. `events` is the long log's length."""

    directory: Path | None = None
    scale: float = 1
    repeats: int = 1
    nomad_driver: Path | None = None
    with_peers: bool = False
    with_postgres: bool = False
    events: int = 1_000_000
    run: Callable[..., Figures] = in_new_process
    figures: dict[str, list[Figures]] = field(default_factory=dict)

    @contextmanager
    def new_file(self) -> Iterator[str]:
        with TemporaryDirectory(prefix="rota-benchmark-", dir=self.directory) as directory:
            yield str(Path(directory, "store.db"))

    def once(self, name: str, measure: Callable[..., Any], *arguments: object) -> Figures:
        print(f"measuring {name}", file=sys.stderr, flush=True)
        figures = self.run(measure, *arguments)
        self.figures.setdefault(name, []).append(figures)
        return figures

    def on_new(
        self, name: str, new_store: NewStore, measure: Callable[..., Any], *arguments: object
    ) -> Figures:
        with new_store() as store:
            return self.once(name, measure, store, *arguments)

    def repeated(
        self, name: str, new_store: NewStore, measure: Callable[..., Any], *arguments: object
    ) -> Figures:
        """The median of each figure, over runs that each get an empty store."""
        for _ in range(self.repeats):
            self.on_new(name, new_store, measure, *arguments)
        return self.medians(name)

    def medians(self, name: str) -> Figures:
        """Empty if there was no such run."""
        runs = self.figures.get(name, [{}])
        return {key: median(run[key] for run in runs) for key in runs[0]}
