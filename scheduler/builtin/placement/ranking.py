"""The scores of all nodes for one group, kept up to date as a plan grows."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.config import Algorithm
from rota.projections.model.jobs import Group, Job
from rota.projections.model.plans import NodeScore
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.builtin.devicepack.score import DevicePacking
from rota.scheduler.builtin.extensions import FIT, Candidates, DeviceScores, Extensions
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.evictions import Evictions
from rota.scheduler.builtin.placement.terms import (
    anti_affinity_term,
    fit_term,
    fixed_terms,
    spread_term,
)
from rota.scheduler.rules.fit import Demand

# Scores are compared in millionths, because processors differ in the last bits of exp.
PRECISION = 1e6
_OUT = -np.inf
_LAST_RESORT = 1e12

_Terms = list[tuple[str, float]]


class Ranking:
    def __init__(
        self, draft: DraftCluster, job: Job, group: Group, demand: Demand, extensions: Extensions
    ) -> None:
        self._draft, self._job, self._group, self._demand = draft, job, group, demand
        self._scores = extensions.scores
        self._algorithm = draft.state.config.algorithm
        if self._algorithm is Algorithm.DEVICEPACK and draft.specs.device_slots:
            self._scores = {
                FIT: DevicePacking(draft.load.device_mix, len(draft.specs)),
                **self._scores,
            }
        self._given_fit: Floats | None = None
        self._devices: NDArray[np.intp] | None = None
        self._spreads = (*job.spreads, *group.spreads)
        self._neighbours = draft.live(group.name)
        if self._algorithm is Algorithm.DEVICEPACK and demand.devices:
            # Anti-affinity would outweigh packing, and open a new device for every replica.
            self._neighbours = np.zeros_like(self._neighbours)
        self._fixed = fixed_terms(draft.specs, job, group)
        self._terms = self._fixed
        self._cpu = draft.specs.cpu_needed(demand)
        self._explained: dict[tuple[int, bool], NodeScore] = {}
        self._seen = len(draft.changed_rows)
        # The sum and the number of the terms that only change on the node that is used.
        self._sum, self._count = self._own_terms()

    def best_first(
        self, allowed: Mask, penalised: Collection[int], avoided: Collection[int]
    ) -> Iterator[int]:
        """The allowed nodes that seem to have room. The first by name wins a tie."""
        self._catch_up()
        scores = self._means(self._sum, self._count, penalised)
        scores[~allowed] = _OUT
        for row in avoided:
            scores[row] -= _LAST_RESORT
        while scores.size and scores[row := int(scores.argmax())] != _OUT:
            scores[row] = _OUT
            yield row

    def device(self, row: int) -> int | None:
        """The device that a score chose on the node, during the last `best_first`."""
        chosen = -1 if self._devices is None else int(self._devices.item(row))
        return chosen if chosen >= 0 else None

    def explain(self, row: int, penalised: bool) -> NodeScore:
        """The node's score with its terms. One placement's runners-up are often the next's too."""
        if (known := self._explained.get((row, penalised))) is None:
            terms = self._terms_of(row, penalised, [("fit", self._fit(row, 0, 0))])
            known = self._explained[row, penalised] = self._spelt_out(row, terms)
        return known

    def explain_eviction(self, evictions: Evictions, row: int, penalised: bool) -> NodeScore:
        fit = self._fit(row, evictions.freed_cpu.item(row), evictions.freed_memory_mb.item(row))
        terms = [("fit", fit), ("preemption", evictions.term.item(row))]
        return self._spelt_out(row, self._terms_of(row, penalised, terms))

    def eviction_scores(self, evictions: Evictions, penalised: Collection[int]) -> Floats:
        """Each node's score in millionths, once its victims have gone."""
        total = self._fits(evictions.freed_cpu, evictions.freed_memory_mb) + evictions.term
        crowded = self._neighbours > 0
        total += crowded * anti_affinity_term(self._neighbours, self._group.count)
        return self._means(total, np.where(crowded, 3.0, 2.0), penalised)

    def _means(self, total: Floats, count: Floats, penalised: Collection[int]) -> Floats:
        """Rounded scores, from the sum and the number of the terms that are not in `_terms`."""
        for term in self._terms.values():
            absent = np.isnan(term)
            total, count = total + np.where(absent, 0, term), count + ~absent
        means = total / count
        for row in penalised:
            means[row] = (total[row] - 1) / (count[row] + 1)
        means *= PRECISION
        return np.rint(means, out=means)

    def _terms_of(self, row: int, penalised: bool, terms: _Terms) -> _Terms:
        """`terms`, with the others that are present on the node added."""
        if neighbours := self._neighbours.item(row):
            terms.append(("anti-affinity", anti_affinity_term(neighbours, self._group.count)))
        if penalised:
            terms.append(("reschedule-penalty", -1.0))
        for name, column in self._terms.items():
            if (value := column.item(row)) == value:  # NaN marks an absent term
                terms.append((name, value))
        return terms

    def _spelt_out(self, row: int, terms: _Terms) -> NodeScore:
        mean = sum([value for _, value in terms]) / len(terms)
        rounded = tuple([(name, _rounded(value)) for name, value in terms])
        return NodeScore(self._draft.specs.names[row], _rounded(mean), rounded)

    def _catch_up(self) -> None:
        draft = self._draft
        for row in draft.changed_rows[self._seen :]:
            total, count = self._fit(row, 0, 0), 1
            if neighbours := self._neighbours.item(row):
                total, count = total + anti_affinity_term(neighbours, self._group.count), 2
            self._sum[row] = total if self._has_room(row) else _OUT
            self._count[row] = count
            self._explained.pop((row, False), None)
            self._explained.pop((row, True), None)
        self._seen = len(draft.changed_rows)
        if self._spreads or self._scores:
            self._explained.clear()
            self._terms = {**self._fixed, **self._moving_terms()}
            if FIT in self._terms:
                self._given_fit = self._terms.pop(FIT)
                self._sum, self._count = self._own_terms()

    def _own_terms(self) -> tuple[Floats, Floats]:
        total = self._fits(0, 0)
        crowded = self._neighbours > 0
        if crowded.any():
            total += crowded * anti_affinity_term(self._neighbours, self._group.count)
        room = self._draft.load.may_fit(self._demand)
        return np.where(room, total, _OUT), np.where(crowded, 2.0, 1.0)

    def _has_room(self, row: int) -> bool:
        """A prefilter by the two resources that are scored. It may say yes wrongly."""
        specs, load = self._draft.specs, self._draft.load
        return bool(
            load.cpu.item(row) + self._cpu.item(row) <= specs.cpu.item(row)
            and load.memory_mb.item(row) + self._demand.size.memory_mb <= specs.memory_mb.item(row)
        )

    def _fits(self, freed_cpu: Floats | int, freed_memory_mb: Floats | int) -> Floats:
        specs, load = self._draft.specs, self._draft.load
        cpu = load.cpu + (self._cpu - freed_cpu)
        memory = load.memory_mb + (self._demand.size.memory_mb - freed_memory_mb)
        fits = fit_term(self._algorithm, cpu / specs.cpu, memory / specs.memory_mb)
        given = self._given_fit
        return fits if given is None else np.where(np.isnan(given), fits, given)

    def _fit(self, row: int, freed_cpu: float, freed_memory_mb: float) -> float:
        if self._given_fit is not None and not np.isnan(given := self._given_fit.item(row)):
            return float(given)
        specs, load = self._draft.specs, self._draft.load
        cpu = load.cpu.item(row) + self._cpu.item(row) - freed_cpu
        memory = load.memory_mb.item(row) + self._demand.size.memory_mb - freed_memory_mb
        used = cpu / specs.cpu.item(row), memory / specs.memory_mb.item(row)
        return float(fit_term(self._algorithm, *used))

    def _moving_terms(self) -> dict[str, Floats]:
        """The terms that one placement can change on every node."""
        draft, terms = self._draft, {}
        if self._spreads:
            weight = sum(each.weight for each in self._spreads)
            placed, count = draft.active(self._group.name), self._group.count
            total = np.zeros(len(draft.specs))
            for each in self._spreads:
                total += spread_term(
                    each, draft.specs.values(each.attribute), placed, count, weight
                )
            terms["spread"] = np.where(np.abs(total) < 1 / PRECISION**2, np.nan, total)
        for name, score in self._scores.items():
            answer = score(self._candidates())
            if isinstance(answer, DeviceScores):
                devices = np.asarray(answer.devices, dtype=np.intp)
                self._devices, answer = np.broadcast_to(devices, len(draft.specs)), answer.terms
            column = np.asarray(answer, dtype=np.float64)
            terms[name] = np.broadcast_to(column.clip(-1, 1), len(draft.specs))
        return terms

    def _candidates(self) -> Candidates:
        specs, load = self._draft.specs, self._draft.load
        return Candidates(
            state=self._draft.state,
            job=self._job,
            group=self._group,
            nodes=tuple(specs.nodes),
            cpu=specs.cpu,
            memory_mb=specs.memory_mb,
            free_cpu=specs.cpu - load.cpu,
            free_memory_mb=specs.memory_mb - load.memory_mb,
            free_devices=load.free_devices.copy(),
            _specs=specs,
        )


def _rounded(value: float) -> float:
    return round(value * PRECISION) / PRECISION
