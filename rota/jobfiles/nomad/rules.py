"""Constraints, affinities and spreads."""

from rota.jobfiles.hcl.values import as_text
from rota.jobfiles.nomad.origins import Origins
from rota.jobfiles.nomad.sections import Section
from rota.jobfiles.nomad.shapes import OPERATORS, SHORTHANDS
from rota.projections.errors import shown
from rota.projections.model.preferences import Affinity, Constraint, Operator, Spread
from rota.scheduler.rules.preemption_retry import BOOLEANS


def constraints(owner: Section, origins: Origins) -> list[Constraint]:
    found = [origins.note(_constraint(rule), rule) for rule in owner.each("constraint")]
    return [constraint for constraint in found if constraint]


def affinities(owner: Section, origins: Origins) -> list[Affinity]:
    return [
        origins.note(Affinity(*_test(rule), **rule.pick("weight")), rule)
        for rule in owner.each("affinity")
    ]


def spreads(owner: Section, origins: Origins) -> list[Spread]:
    return [origins.note(_spread(rule), rule) for rule in owner.each("spread")]


def _test(rule: Section) -> tuple[str, Operator, str]:
    short = rule.pick(*SHORTHANDS.split(), "distinct_hosts", "distinct_property")
    if len(short) > 1:
        raise rule.error(list(short)[1], f"{' and '.join(short)} each need a block of their own")
    attribute, value = rule.get("attribute", ""), rule.get("value", "")
    if not short:
        return attribute, OPERATORS[rule.get("operator", "=")], value
    name, operand = short.popitem()
    if name == "distinct_property":
        return operand, Operator.DISTINCT_PROPERTY, value
    return attribute, OPERATORS[name], as_text(operand)


def _constraint(rule: Section) -> Constraint | None:
    attribute, operator, value = _test(rule)
    if operator != Operator.DISTINCT_HOSTS:
        return Constraint(attribute, operator, value)
    is_on = BOOLEANS.get(value or "true")
    if is_on is None:
        raise rule.error("value", f"distinct_hosts must be true or false, not {shown(value)}")
    return Constraint("", operator) if is_on else None


def _spread(rule: Section) -> Spread:
    targets: dict[str, int] = {}
    for target in rule.each("target"):
        value = target.get("value", "")
        if value in targets:
            raise target.error("value", f"the spread has two targets for {value!r}")
        targets[value] = target.get("percent", 0)
    return Spread(rule.get("attribute", ""), targets=targets, **rule.pick("weight"))
