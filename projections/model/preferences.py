"""Where a job must, may and would like to run."""

from collections.abc import Mapping
from enum import StrEnum

from rota.projections.model.frozen import EMPTY, Spec


class Operator(StrEnum):
    EQUAL = "="
    NOT_EQUAL = "!="
    LESS = "<"
    AT_MOST = "<="
    GREATER = ">"
    AT_LEAST = ">="
    IS_SET = "is_set"
    IS_NOT_SET = "is_not_set"
    REGEXP = "regexp"
    SET_CONTAINS = "set_contains"
    SET_CONTAINS_ANY = "set_contains_any"
    VERSION = "version"
    SEMVER = "semver"
    DISTINCT_HOSTS = "distinct_hosts"
    DISTINCT_PROPERTY = "distinct_property"


class Constraint(Spec, frozen=True):
    """A test that a node must pass. Either side may be a target, such as `${meta.rack}`."""

    attribute: str = ""
    operator: Operator = Operator.EQUAL
    value: str = ""


class _Weighted(Spec, frozen=True):
    attribute: str
    operator: Operator = Operator.EQUAL
    value: str = ""


class Affinity(_Weighted, frozen=True, kw_only=True):
    """A test that raises a node's score, or with a negative weight lowers it."""

    weight: int = 50


class _OnAttribute(Spec, frozen=True):
    attribute: str


class Spread(_OnAttribute, frozen=True, kw_only=True):
    """Prefer an even split over an attribute's values, or the percentages in `targets`."""

    weight: int = 50
    targets: Mapping[str, int] = EMPTY


class TaintEffect(StrEnum):
    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


class _Keyed(Spec, frozen=True):
    key: str


class Taint(_Keyed, frozen=True, kw_only=True):
    """Keeps new work off a node unless the job tolerates it."""

    value: str = ""
    effect: TaintEffect = TaintEffect.NO_SCHEDULE


class Toleration(_Keyed, frozen=True, kw_only=True):
    """Accepts matching taints. An empty key, or None for the value or effect, matches any."""

    value: str | None = None
    effect: TaintEffect | None = None
