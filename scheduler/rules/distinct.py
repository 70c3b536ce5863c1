"""`distinct_hosts` and `distinct_property`: the rules that count a job's own allocations."""

from collections import Counter
from collections.abc import Callable, Iterable

from rota.projections.model.allocations import Allocation
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import Group, Job
from rota.projections.model.preferences import Operator
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.state import State
from rota.scheduler.rules.feasibility import group_constraints
from rota.scheduler.rules.operators import resolve


class DistinctRule(Value, frozen=True):
    """At most `limit` allocations on one node, or for one value of `attribute`.

    `group` is None if the rule counts those of the whole job. A node without the attribute fails.
    """

    group: str | None
    attribute: str | None = None
    limit: int = 1

    @property
    def misfit(self) -> Misfit:
        if self.attribute is None:
            return Misfit(Check.DISTINCT_HOSTS)
        return Misfit(Check.DISTINCT_PROPERTY, self.attribute)


def distinct_rules(job: Job, group: Group) -> list[DistinctRule]:
    rules = []
    for scope, constraints in ((None, job.constraints), (group.name, group_constraints(group))):
        for rule in constraints:
            if rule.operator is Operator.DISTINCT_PROPERTY:
                rules.append(DistinctRule(scope, rule.attribute, int(rule.value or 1)))
            elif rule.operator is Operator.DISTINCT_HOSTS and rule.value.lower() != "false":
                rules.append(DistinctRule(scope))
    return rules


class Neighbours:
    """Counts allocations by each rule's value. `members` is read when a rule is first asked."""

    def __init__(self, state: State, members: Callable[[], Iterable[Allocation]]) -> None:
        self._nodes, self._members = state.nodes, members
        self._counts: dict[DistinctRule, Counter[str | None]] = {}

    def misfit(
        self, rules: Iterable[DistinctRule], node: str, leaving: Allocation | None = None
    ) -> Misfit | None:
        """The first rule that one more on the node would break, once `leaving` has gone."""
        for rule in rules:
            if rule not in self._counts:
                counted = (each for each in self._members() if rule.group in (None, each.group))
                self._counts[rule] = Counter(self._value(rule, each.node) for each in counted)
            value = self._value(rule, node)
            freed = leaving is not None and self._value(rule, leaving.node) == value
            if value is None or self._counts[rule][value] - freed >= rule.limit:
                return rule.misfit
        return None

    def count(self, allocation: Allocation, step: int = 1) -> None:
        for rule, counts in self._counts.items():
            if rule.group in (None, allocation.group):
                counts[self._value(rule, allocation.node)] += step

    def _value(self, rule: DistinctRule, node: str) -> str | None:
        return node if rule.attribute is None else resolve(rule.attribute, self._nodes[node].spec)
