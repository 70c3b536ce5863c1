"""Answers about nodes' specs, kept so that a node which joins is the only one to be asked."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.nodes import Node

Indexes = NDArray[np.intp]
T = TypeVar("T")

_KEPT = 256


class Recent(Generic[T]):
    """Values under the keys that were asked for most lately."""

    def __init__(self, most: int = _KEPT) -> None:
        self._most = most
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        value = self._values[key] = compute()
        if len(self._values) > self._most:
            self._values.popitem(last=False)
        return value


@dataclass(slots=True)
class _Answers:
    """A code for each distinct answer, and that of each spec which has been asked."""

    distinct: dict[Any, int] = field(default_factory=dict)
    codes: Indexes = field(default_factory=lambda: np.empty(0, np.intp))


class SpecAnswers:
    """Specs are only ever added, so a spec's ticket and its answers stay valid."""

    def __init__(self) -> None:
        self._specs: list[Node] = []
        self._questions = Recent[_Answers]()

    def __len__(self) -> int:
        return len(self._specs)

    def enter(self, specs: Sequence[Node]) -> Indexes:
        """A ticket for each."""
        self._specs += specs
        return np.arange(len(self) - len(specs), len(self))

    def ask(
        self, key: Hashable, question: Callable[[Node], T], tickets: Indexes
    ) -> tuple[list[T], Indexes]:
        """The distinct answers, and for each ticket the index of its own among them."""
        answers = self._questions.get(key, _Answers)
        distinct, unasked = answers.distinct, self._specs[len(answers.codes) :]
        if unasked:
            codes = [distinct.setdefault(question(spec), len(distinct)) for spec in unasked]
            answers.codes = np.append(answers.codes, codes)
        return list(distinct), answers.codes[tickets]
