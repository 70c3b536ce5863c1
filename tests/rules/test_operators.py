import pytest

from rota.projections.model.nodes import Device, Node
from rota.projections.model.preferences import Affinity, Constraint, Operator, Taint, Toleration
from rota.scheduler.rules.operators import (
    device_matches,
    device_passes,
    holds,
    node_passes,
    resolve,
    tolerates,
)

NODE = Node(
    "n1",
    datacenter="east",
    pool="gpu",
    node_class="big",
    attributes={"kernel.name": "linux", "zone": "a", "driver.java": "0"},
    meta={"zone": "b", "wanted": "linux"},
    drivers=["docker", "java"],
)
GPU = Device("nvidia/gpu/A100", attributes={"memory": "40 GiB", "clock": "1410 MHz", "sm": "8.0"})


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("plain ${meta.zone}", "plain ${meta.zone}"),
        ("${node.unique.id}", "n1"),
        ("${node.unique.name}", "n1"),
        ("${node.datacenter}", "east"),
        ("${node.class}", "big"),
        ("${node.pool}", "gpu"),
        ("${node.cpu}", None),
        ("${attr.zone}", "a"),
        ("${meta.zone}", "b"),
        ("${meta.zone", None),
        ("${label.zone}", "b"),
        ("${label.kernel.name}", "linux"),
        ("${label.kubernetes.io/hostname}", "n1"),
        ("${label.rack}", None),
        ("${attr.driver.docker}", "1"),
        ("${attr.driver.java}", "0"),
        ("${attr.driver.qemu}", None),
    ],
)
def test_targets(target, value):
    assert resolve(target, NODE) == value


def test_a_node_without_drivers_accepts_any_but_has_no_details_of_them():
    assert resolve("${attr.driver.qemu}", Node("n")) == "1"
    assert resolve("${attr.driver.qemu.version}", Node("n")) is None


@pytest.mark.parametrize(
    ("left", "operator", "right", "expected"),
    [
        ("1.0", "=", "1", False),
        ("1.0", "!=", "1", True),
        ("9", "<", "10", True),
        ("9007199254740993", ">", "9007199254740992", True),
        ("9.5", "<", "1e1", True),
        ("9a", "<", "10a", False),
        ("1_0", ">", "9", False),
        ("2", "<=", "2.0", True),
        ("b", ">=", "a", True),
        ("ubuntu-22", "regexp", r"\d+$", True),
        ("ubuntu", "regexp", "^bun", False),
        ("Ünï", "regexp", r"^\p{Lu}", True),
        ("a" * 100 + "!", "regexp", "^(a+)+$", False),
        ("a, b ,c", "set_contains", "c,b", True),
        ("a,b", "set_contains", "b,c", False),
        ("a,b", "set_contains_any", "c, b", True),
        ("ab", "set_contains_any", "a,b", False),
        ("1.3.0-beta", "version", "> 1", False),
        ("1.3.0-beta", "semver", "> 1", True),
        ("", "is_set", "", True),
        ("", "is_not_set", "", False),
    ],
)
def test_operators(left, operator, right, expected):
    assert holds(Operator(operator), left, right) is expected


def test_a_missing_value_passes_few_operators():
    passed = {operator for operator in Operator if holds(operator, None, "1")}
    assert passed == {"!=", "is_not_set", "distinct_hosts"}


def test_a_bad_pattern_from_a_node_fails_quietly(capfd):
    assert not holds(Operator.REGEXP, "(", "(")
    assert capfd.readouterr() == ("", "")


def test_either_side_may_be_a_target():
    assert node_passes(Constraint("${attr.kernel.name}", "=", "${meta.wanted}"), NODE)
    assert not node_passes(Affinity("${attr.zone}", "=", "${meta.zone}"), NODE)


@pytest.mark.parametrize(
    ("target", "operator", "value", "expected"),
    [
        ("vendor", "=", "nvidia", True),
        ("type", "!=", "gpu", False),
        ("model", "regexp", "^A", True),
        ("attr.memory", "=", "40960MiB", True),
        ("attr.memory", ">", "42 GB", True),
        ("attr.memory", ">=", "43 GB", False),
        ("attr.memory", ">", "1", False),
        ("attr.memory", "!=", "1 GHz", False),
        ("attr.clock", "<", "1.5 GHz", True),
        ("attr.sm", "=", "8", True),
        ("attr.power", "<", "300 W", False),
        ("attr.power", "is_not_set", "", True),
    ],
)
def test_device_rules_know_units(target, operator, value, expected):
    assert device_passes(Constraint(f"${{device.{target}}}", operator, value), GPU) is expected


def test_device_names():
    names = ["gpu", "nvidia", "A100", "nvidia/gpu", "amd/gpu", "nvidia/gpu/A100", "nvidia/gpu/T4"]
    matching = [name for name in names if device_matches(name, GPU.name)]
    assert matching == ["gpu", "nvidia/gpu", "nvidia/gpu/A100"]


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        (Toleration(""), True),
        (Toleration("gpu"), True),
        (Toleration("gpu", value="yes", effect="NoSchedule"), True),
        (Toleration("gpu", value=""), False),
        (Toleration("", effect="NoExecute"), False),
        (Toleration("spot"), False),
    ],
)
def test_tolerations(toleration, expected):
    assert tolerates([Toleration("other"), toleration], Taint("gpu", value="yes")) is expected
