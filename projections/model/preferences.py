"""Where a job must, may and would like to run."""

from collections.abc import Mapping
from enum import StrEnum

from rota.projections.model.frozen import EMPTY, Spec


class Operator(StrEnum):
    """When a test passes. A value that the node lacks fails all but `!=` and `is_not_set`."""

    EQUAL = "="
    """The text is the same."""
    NOT_EQUAL = "!="
    """The text differs."""
    LESS = "<"
    """It is less: as a number if both sides are numbers, and else as text."""
    AT_MOST = "<="
    """It is less, or equal."""
    GREATER = ">"
    """It is greater."""
    AT_LEAST = ">="
    """It is greater, or equal."""
    IS_SET = "is_set"
    """The node has a value. Not in affinities."""
    IS_NOT_SET = "is_not_set"
    """The node has no value. Not in affinities."""
    REGEXP = "regexp"
    """The RE2 pattern is found anywhere in the value."""
    SET_CONTAINS = "set_contains"
    """The node's comma-separated items include all of these."""
    SET_CONTAINS_ANY = "set_contains_any"
    """They include any of these."""
    VERSION = "version"
    """Every clause holds, as in `>= 1.2, < 2` or `~> 1.2`. A prerelease passes a range only if that
    names one of the same release.
    """
    SEMVER = "semver"
    """The same in plain SemVer order, without `~>`."""
    DISTINCT_HOSTS = "distinct_hosts"
    """No other allocation of the job or group is on the node. Only in their `constraints`."""
    DISTINCT_PROPERTY = "distinct_property"
    """At most `value` of them, or 1, share the attribute's value. Only in their `constraints`."""


class Constraint(Spec, frozen=True):
    """A test that a node must pass, such as `Constraint("${meta.rack}", "=", "r1")`.

    Either side may be a target, which stands for a value of the node. Other text stands for itself.

    | Target | Value |
    | --- | --- |
    | `${node.unique.name}`, `${node.unique.id}` | The node's name |
    | `${node.datacenter}`, `${node.pool}`, `${node.class}` | Those fields of the node |
    | `${attr.X}`, `${meta.X}` | An entry of its attributes or its meta |
    | `${attr.driver.X}` | That attribute, or else `1` if the node accepts the driver |
    | `${label.X}` | An entry of its meta, or else of its attributes |
    | `${label.kubernetes.io/hostname}` | That label, or else the node's name |
    | `${device.vendor}`, `${device.type}`, `${device.model}` | In a device's rules, its name |
    | `${device.attr.X}` | There too. Comparisons know units: `2 GiB` equals `2048 MiB` |
    """

    attribute: str = ""
    """The left side, which is usually a target."""
    operator: Operator = Operator.EQUAL
    """How the two sides are compared."""
    value: str = ""
    """The right side."""


class _Weighted(Spec, frozen=True):
    attribute: str
    """The left side, which is usually one of the targets of a `Constraint`."""
    operator: Operator = Operator.EQUAL
    """How the two sides are compared."""
    value: str = ""
    """The right side."""


class Affinity(_Weighted, frozen=True, kw_only=True):
    """A test that raises a node's score, or with a negative weight lowers it."""

    weight: int = 50
    """From -100 to 100, and not 0."""


class _OnAttribute(Spec, frozen=True):
    attribute: str
    """A target, such as `${node.datacenter}`."""


class Spread(_OnAttribute, frozen=True, kw_only=True):
    """Prefer an even split over an attribute's values, or the percentages in `targets`."""

    weight: int = 50
    """From 1 to 100."""
    targets: Mapping[str, int] = EMPTY
    """The percentage for each value. They add up to 100 at most."""


class TaintEffect(StrEnum):
    """What a taint does to work that does not tolerate it."""

    NO_SCHEDULE = "NoSchedule"
    """The work is not placed there."""
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    """The node gets a lower score."""
    NO_EXECUTE = "NoExecute"
    """The work is not placed there, as with `NoSchedule`."""


class _Keyed(Spec, frozen=True):
    key: str
    """What tolerations match it by."""


class Taint(_Keyed, frozen=True, kw_only=True):
    """Keeps new work off a node unless the job tolerates it."""

    value: str = ""
    """A toleration that gives a value must give this one."""
    effect: TaintEffect = TaintEffect.NO_SCHEDULE
    """What it does to work that does not tolerate it."""


class Toleration(_Keyed, frozen=True, kw_only=True):
    """Accepts matching taints. An empty key, or None for the value or effect, matches any."""

    value: str | None = None
    """The taint's value, or None for any."""
    effect: TaintEffect | None = None
    """The taint's effect, or None for any."""
