"""Warnings for valid jobs that would not run where they were meant to, and what a file confirms."""

import json

import pytest

from rota import InvalidInputError, load_jobs, parse_jobs
from rota.jobfiles.summary import summarize
from tests.jobfiles.test_nomad_mapping import read, spec

ENABLED = "armadaproject.io/preemptionRetryEnabled"
COUNT = "armadaproject.io/preemptionRetryCountMax"
ARMADA = f"""
queue: research
jobSetId: s
jobs:
  - &member
    annotations:
      {{armadaproject.io/gangId: g, armadaproject.io/gangCardinality: "2",
        armadaproject.io/gangNodeUniformityLabel: rack, {ENABLED}: "true", {COUNT}: "3"}}
    podSpec:
      priorityClassName: armada-preemptible
      containers: [{{name: c, resources: {{limits: {{cpu: 1, memory: 1Gi, nvidia.com/gpu: 2}}}}}}]
  - *member
"""


def rule(attribute, value="a", block="constraint"):
    return f'{block} {{;attribute = "{attribute}";value = "{value}";}}'


def on_device(text):
    return f'resources {{;device "gpu" {{;{text};}};}}'


@pytest.mark.parametrize(
    ("parts", "line", "warning"),
    [
        ({"job": rule("${node.name}")}, 3, "no node has a value for '${node.name}'"),
        ({"group": rule("attr.kernel.name", block="affinity")}, 5, "is plain text"),
        ({"task": rule("${meta.a}", "${vars.k}")}, 9, "no node has a value for '${vars.k}'"),
        ({"job": rule("${meta.a}", "x-${vars.k}")}, 4, "nothing fills in"),
        ({"job": 'spread {;attribute = "rack";}'}, 3, "'rack' is plain text"),
        ({"task": on_device(rule("${device.memory}"))}, 10, "no device has a value"),
        ({"job": "datacenters = [vars.k]"}, 2, "of '${vars.k}', so it is matched as written"),
        ({"job": 'node_pool = "${locals.k}"'}, 2, "of '${locals.k}'"),
        ({"group": f'meta = {{ "{ENABLED}" = "false" }}'}, 4, "in the job's own meta"),
        ({"task": f'meta = {{ "{COUNT.lower()}" = "2" }}'}, 7, f"set '{COUNT}' in the job's"),
        ({"job": f'meta = {{ "{COUNT.lower()}" = "2" }}'}, 2, f"did you mean '{COUNT}'"),
        ({"job": "meta {;preemptionRetryEnabled = false;}"}, 2, f"did you mean '{ENABLED}'"),
    ],
)
def test_a_likely_mistake_in_hcl(parts, line, warning):
    read(spec(**parts), warnings := [])
    assert len(warnings) == 1
    assert warnings[0].startswith(f"f:{line}:") and warning in warnings[0]


def test_sound_rules_get_no_warning():
    job = f'{rule("a", "${meta.a}")};meta = {{ "{ENABLED}" = "true" }}'
    group = f"{rule('${node.unique.name}')};constraint {{;distinct_hosts = true;}}"
    read(spec(job, group, on_device(rule("${device.attr.memory}"))), warnings := [])
    assert warnings == []


def test_the_other_formats_get_the_same_warnings():
    groups = [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec"}]}]
    rules = [{"LTarget": "${node.name}", "RTarget": "a", "Operand": "="}]
    read(json.dumps({"ID": "j", "Constraints": rules, "TaskGroups": groups}), warnings := [])
    read("id: j\npool: ${p}\ngroups: [{name: g, tasks: [{name: t}]}]", warnings)
    assert warnings == [
        "f: Constraints[0].LTarget: no node has a value for '${node.name}'",
        "f:2:7: nothing fills in the ${...} of '${p}', so it is matched as written",
    ]


@pytest.mark.parametrize("block", ['meta { "a/b" = "c" }', 'meta {;a = 1;"a/b" = "c";}'])
def test_a_quoted_key_in_a_block_is_told_the_way(block):
    with pytest.raises(InvalidInputError, match=r"cannot be quoted.*meta = \{ \.\.\. \}"):
        read(spec(block))


@pytest.mark.parametrize("load", [parse_jobs, load_jobs])
@pytest.mark.parametrize("given", [b"id: j", None])
def test_what_is_not_text_is_refused(load, given):
    with pytest.raises(InvalidInputError, match=f"not as {type(given).__name__}"):
        load(given)


def test_an_armada_file_with_only_limits_is_confirmed_without_a_warning():
    summary = summarize(read(ARMADA, warnings := []))
    assert warnings == []
    assert (summary["queue"], summary["pool"]) == ("research", "default")
    assert (summary["priority_class"], summary["preemptible"]) == ("armada-preemptible", True)
    assert summary["gang"] == {"uniform_label": "rack"}
    assert summary["preemption_retry"] == {"enabled": True, "max_retries": 3, "delay_s": None}
    assert summary["groups"][0]["devices"] == [{"name": "nvidia/gpu", "count": 2, "share": 1000}]
