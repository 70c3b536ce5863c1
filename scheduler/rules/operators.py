"""Whether one node or device passes one rule.

`distinct_hosts` and `distinct_property` depend on other allocations, and are judged where those
are known. Here the first always holds, and the second holds if the node has the attribute.
"""

import operator as compare
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import re2

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.nodes import Device, Node
from rota.projections.model.preferences import Affinity, Constraint, Operator, Taint, Toleration
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.scheduler.rules.version_ranges import in_range

_HOSTNAME_LABEL = "kubernetes.io/hostname"
_NODE_FIELDS = {
    "unique.id": "name",
    "unique.name": "name",
    "datacenter": "datacenter",
    "class": "node_class",
    "pool": "pool",
}
_DEVICE_PARTS = ("vendor", "type", "model")

_COMPARISONS: dict[Operator, Callable[[Any, Any], bool]] = {
    Operator.EQUAL: compare.eq,
    Operator.NOT_EQUAL: compare.ne,
    Operator.LESS: compare.lt,
    Operator.AT_MOST: compare.le,
    Operator.GREATER: compare.gt,
    Operator.AT_LEAST: compare.ge,
}

# Python's int() and float() take more than these: spaces, underscores, other scripts' digits.
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MEASURE = re.compile(r"([-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})) *([A-Za-z/]*)")

_BYTES = {
    "B": 1,
    "kB": 1000,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("KMGTPE", 1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGTPE", 1)},
}
# Each unit's dimension, and its size in the smallest unit of that dimension.
_UNITS = {
    "": ("number", 1),
    **{unit: ("size", size) for unit, size in _BYTES.items()},
    **{f"{unit}/s": ("rate", size) for unit, size in _BYTES.items()},
    **{unit: ("frequency", 1000**n) for n, unit in enumerate(("Hz", "kHz", "MHz", "GHz"))},
    **{unit: ("power", 1000**n) for n, unit in enumerate(("mW", "W", "kW", "MW", "GW"))},
}


def is_target(text: str) -> bool:
    return text.startswith("${")


def _split_target(target: str) -> tuple[str, str]:
    scope, _, key = target[2:-1].partition(".")
    return (scope, key) if target.endswith("}") else ("", "")


def is_node_target(text: str) -> bool:
    """Whether some node could have a value for this target."""
    scope, key = _split_target(text)
    return key in _NODE_FIELDS if scope == "node" else scope in ("attr", "meta", "label")


def resolve(target: str, node: Node) -> str | None:
    """The node's value for a target such as `${meta.rack}`. Other text stands for itself."""
    if not is_target(target):
        return target
    scope, key = _split_target(target)
    if scope == "meta":
        return node.meta.get(key)
    if scope == "attr":
        return _attribute(key, node)
    if scope == "label":
        fallback = node.name if key == _HOSTNAME_LABEL else None
        return node.meta.get(key, node.attributes.get(key, fallback))
    if scope == "node" and key in _NODE_FIELDS:
        return str(getattr(node, _NODE_FIELDS[key]))
    return None


def _attribute(key: str, node: Node) -> str | None:
    if key in node.attributes:
        return node.attributes[key]
    family, _, driver = key.partition(".")
    if family != "driver" or not driver:
        return None
    # `driver.docker.version` asks about a driver, and does not name one.
    accepted = driver in node.drivers if node.drivers else "." not in driver
    return "1" if accepted else None


def holds(operator: Operator, left: str | None, right: str | None) -> bool:
    """Apply an operator to two values. None is a value that the node does not have."""
    match operator:
        case Operator.NOT_EQUAL:
            return left != right
        case Operator.IS_SET | Operator.DISTINCT_PROPERTY:
            return left is not None
        case Operator.IS_NOT_SET:
            return left is None
        case Operator.DISTINCT_HOSTS:
            return True
    return left is not None and right is not None and _holds_for_text(operator, left, right)


def _holds_for_text(operator: Operator, left: str, right: str) -> bool:
    match operator:
        case Operator.EQUAL:
            return left == right
        case Operator.REGEXP:
            return _found(right, left)
        case Operator.SET_CONTAINS:
            return _items(right) <= _items(left)
        case Operator.SET_CONTAINS_ANY:
            return not _items(right).isdisjoint(_items(left))
        case Operator.VERSION | Operator.SEMVER:
            return in_range(left, right, semver=operator == Operator.SEMVER)
    return _COMPARISONS[operator](*_comparable(left, right))


def _items(text: str) -> set[str]:
    return {item.strip() for item in text.split(",")}


def _is_integer(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None and -MAX_INTEGER - 1 <= int(text) <= MAX_INTEGER


def _comparable(left: str, right: str) -> tuple[Any, Any]:
    if _is_integer(left) and _is_integer(right):
        return int(left), int(right)
    if _FLOAT.fullmatch(left) and _FLOAT.fullmatch(right):
        return float(left), float(right)
    return left, right  # code points sort as their UTF-8 bytes do


@lru_cache(maxsize=256)
def compile_regexp(pattern: str) -> Any:
    """RE2 reads Go's syntax and matches in linear time, so no pattern can hang the loop."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise InvalidInputError(f"{shown(pattern)} is not a regular expression: {cause}") from None


def _found(pattern: str, text: str) -> bool:
    try:
        return compile_regexp(pattern).search(text) is not None
    except InvalidInputError:  # a pattern taken from a node has not been validated
        return False


def node_passes(rule: Constraint | Affinity, node: Node) -> bool:
    return holds(rule.operator, resolve(rule.attribute, node), resolve(rule.value, node))


def device_matches(request_name: str, device_name: str) -> bool:
    """Whether `type`, `vendor/type` or `vendor/type/model` names this device."""
    wanted, parts = request_name.split("/", 2), device_name.split("/", 2)
    return wanted == (parts[1:2] if len(wanted) == 1 else parts[: len(wanted)])


def _resolve_on_device(target: str, device: Device) -> str | None:
    if not is_target(target):
        return target
    scope, key = _split_target(target)
    if scope != "device":
        return None
    if key == "ids" or key.startswith("attr."):
        return device.attributes.get(key.removeprefix("attr."))
    return dict(zip(_DEVICE_PARTS, device.name.split("/", 2), strict=False)).get(key)


def _measure(text: str) -> tuple[str, Fraction | str]:
    match = _MEASURE.fullmatch(text.strip())
    if match is None or match[2] not in _UNITS:
        return "text", text
    dimension, size = _UNITS[match[2]]
    return dimension, Fraction(match[1]) * size


def device_passes(rule: Constraint | Affinity, device: Device) -> bool:
    """As `node_passes`, but `2 GiB` equals `2048 MiB`, and unlike things fail every comparison."""
    left = _resolve_on_device(rule.attribute, device)
    right = _resolve_on_device(rule.value, device)
    if left is None or right is None or rule.operator not in _COMPARISONS:
        return holds(rule.operator, left, right)
    (dimension, amount), (other_dimension, other_amount) = _measure(left), _measure(right)
    return dimension == other_dimension and _COMPARISONS[rule.operator](amount, other_amount)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    """Whether one of the tolerations matches. What the taint's effect means is up to the caller."""
    return any(
        toleration.key in ("", taint.key)
        and toleration.value in (None, taint.value)
        and toleration.effect in (None, taint.effect)
        for toleration in tolerations
    )
