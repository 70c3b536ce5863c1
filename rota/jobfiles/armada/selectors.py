"""A pod's choice of nodes, as constraints and tolerations."""

import re
from collections.abc import Mapping

from rota.jobfiles.armada import schema
from rota.jobfiles.armada.schema import Warn, read
from rota.jobfiles.conversion import convert
from rota.jobfiles.tree import Tree
from rota.projections.errors import shown
from rota.projections.model.preferences import Constraint, Operator, TaintEffect, Toleration

NODE_NAME = "${node.unique.name}"

_INTEGER = "^[-+]?[0-9]+$"


def _label(key: str) -> str:
    return f"${{label.{key}}}"


def selector_constraints(labels: Mapping[str, str]) -> list[Constraint]:
    return [Constraint(_label(key), value=value) for key, value in sorted(labels.items())]


def required_terms(affinity: Tree | None, warn: Warn) -> list[list[Constraint]]:
    """The alternatives of a required node affinity. A node must pass all of one of them."""
    tree = affinity and read(affinity, schema.PodAffinity, warn)[0].node_affinity
    if tree is None:
        return []
    node_affinity = convert(tree, schema.NodeAffinity)
    if preferred := node_affinity.preferred_during_scheduling_ignored_during_execution:
        raise preferred[0].fault("Armada's format allows only required node affinity")
    required = node_affinity.required_during_scheduling_ignored_during_execution
    if required is None:
        return []
    terms = convert(required, schema.NodeSelector).node_selector_terms
    # To Kubernetes, an empty term matches no node.
    alternatives = [constraints for term in terms if (constraints := _term(term))]
    if not alternatives:
        raise required.fault("has no term that a node could match")
    return alternatives


def _term(tree: Tree) -> list[Constraint]:
    term = convert(tree, schema.Term)
    constraints = []
    for item in term.match_expressions:
        requirement = convert(item, schema.Requirement)
        constraints += _constraints(_label(requirement.key), requirement, item)
    for item in term.match_fields:
        requirement = convert(item, schema.Requirement)
        if requirement.key != "metadata.name":
            raise item.at("key").mismatch("metadata.name")
        constraints += _constraints(NODE_NAME, requirement, item)
    return constraints


def _constraints(target: str, requirement: schema.Requirement, tree: Tree) -> list[Constraint]:
    operator, values, place = requirement.operator, requirement.values, tree.at("values")
    if operator in ("Exists", "DoesNotExist"):
        if values:
            raise place.error(f"{operator} takes no values")
        return [
            Constraint(target, Operator.IS_SET if operator == "Exists" else Operator.IS_NOT_SET)
        ]
    if operator in ("Gt", "Lt"):
        if len(values) != 1 or not re.fullmatch(_INTEGER, values[0]):
            raise place.error(f"{operator} takes one whole number")
        # A label that is no integer fails, where `<` and `>` alone would compare it as text.
        order = Operator.GREATER if operator == "Gt" else Operator.LESS
        return [Constraint(target, Operator.REGEXP, _INTEGER), Constraint(target, order, values[0])]
    if not values:
        raise place.error(f"{operator} needs at least one value")
    if listed := next((value for value in values if "," in value), None):
        raise place.error(f"a label's value has no comma; list the parts of {shown(listed)} singly")
    if operator == "NotIn":
        return [Constraint(target, Operator.NOT_EQUAL, value) for value in values]
    if len(values) == 1:
        return [Constraint(target, Operator.EQUAL, values[0])]
    return [Constraint(target, Operator.SET_CONTAINS_ANY, ",".join(values))]


def toleration(tree: Tree, warn: Warn) -> Toleration:
    written, _ = read(tree, schema.PodToleration, warn)
    exists = written.operator == "Exists"
    if exists and written.value:
        raise tree.at("value").error("a toleration with the operator Exists takes no value")
    if not (exists or written.key):
        raise tree.error("a toleration without a key needs the operator Exists")
    effect = TaintEffect(written.effect) if written.effect else None
    return Toleration(written.key, value=None if exists else written.value, effect=effect)
