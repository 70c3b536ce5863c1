from datetime import timedelta
from http import HTTPStatus

import msgspec
import pytest
from msgspec.structs import replace

from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config, PriorityClass, Queue
from rota.projections.model.jobs import DeviceRequest, Group, Job, JobType, Port, Task
from rota.projections.model.nodes import Device, HostNetwork, Node
from rota.projections.model.policies import (
    Disconnect,
    Gang,
    Parameterized,
    Periodic,
    PreemptionRetry,
    Reschedule,
    Update,
)
from rota.projections.model.preferences import Affinity, Constraint, Spread, Taint, Toleration
from rota.scheduler.rules import limits
from rota.scheduler.validation.plain_data import validate_data, validate_text
from rota.scheduler.validation.specs import validate_config, validate_job, validate_node

HOUR = timedelta(hours=1)
RACK = "${meta.rack}"
GROUP, TASK = "groups.0.", "groups.0.tasks.0."
VALIDATORS = {Job: validate_job, Node: validate_node, Config: validate_config}


def job(name="j", task=(), group=(), **fields):
    return Job(name, groups=[Group("g", tasks=[Task("t", **dict(task))], **dict(group))], **fields)


def with_task(**fields):
    return job(task=fields)


def with_group(type="service", **fields):
    return job(group=fields, type=type)


def with_rule(*rule):
    return job(constraints=[Constraint(*rule)])


def with_crons(*crons, **fields):
    return job(type="batch", periodic=Periodic(crons=crons, **fields))


def round_trip(value):
    return msgspec.json.decode(msgspec.json.encode(value), type=type(value))


@pytest.mark.parametrize(
    "value",
    [
        job("équipe/web.v2 日本", type="batch", payload={"b": [1, 2.5, None], "a": JobType.BATCH}),
        job(type="batch", gang=Gang(), preemption_retry=PreemptionRetry(True, "unlimited")),
        job(preemption_retry=PreemptionRetry(False, 0), meta={JobType.BATCH: JobType.SYSTEM}),
        with_task(cpu=0, cores=2, lifecycle="sidecar", devices=[DeviceRequest("gpu", share=250)]),
        with_group(any_of=[[Constraint(RACK, "is_set")]], count=limits.MAX_COUNT),
        with_group(tolerations=[Toleration("", effect="NoExecute")], count=0),
        with_group(ports=[Port("a", static=80), Port("b", static=80, host_network="lan")]),
        with_group(reschedule=Reschedule(attempts=99, delay=timedelta(milliseconds=1))),
        with_group(reschedule=Reschedule(attempts=0, delay=timedelta(0), interval=timedelta(0))),
        with_group("system", update=Update(canary=100)),
        with_rule("${attr.v}", "version", "${meta.wanted}"),
        with_crons("@daily", time_zone="Europe/Paris"),
        Node("n", disk_mb=0, taints=[Taint("k", effect="NoExecute")], devices=[Device("a/b/c")]),
        Config(algorithm="spread", queues={"a": Queue(weight=2)}, retire_after=None),
    ],
)
def test_valid_values_come_back_as_the_log_would_give_them(value):
    validate = VALIDATORS[type(value)]
    canonical = validate(value)
    assert canonical == round_trip(value)
    assert repr(canonical) == repr(round_trip(canonical))  # the types too
    assert validate(canonical) == canonical


def test_integer_subclasses_and_ranges_become_plain():
    node = validate_node(Node("n", cpu=HTTPStatus.OK, reserved_ports=range(1, 3)))
    assert repr([node.cpu, node.reserved_ports]) == "[200, (1, 2)]"


def test_spelling_out_a_default_changes_no_stored_byte():
    spelt_out = with_task(memory_mb=int("300"), kill_timeout=timedelta(seconds=5))
    assert msgspec.json.encode(validate_job(spelt_out)) == msgspec.json.encode(validate_job(job()))


HALF = Group("a", tasks=[Task("t")], count=limits.MAX_COUNT // 2 + 1)
HUGE = [Task(name, cpu=limits.MAX_SIZE) for name in "ab"]
TEXTS = {str(index): "x" * limits.MAX_TEXT_LENGTH for index in range(9)}

REFUSALS = [
    (job(""), "id", "must not be empty"),
    (job("a\nb"), "id", "control characters"),
    (job("a\ud800"), "id", "not valid Unicode"),
    (job("a" * 513), "id", "limit is 512"),
    (job(7), "id", "must be text, not 7"),
    (job(type="cron"), "type", "one of 'service'"),
    (job(priority=0), "priority", "at least 1"),
    (job(priority=101), "priority", "at most 100"),
    (job(priority=True), "priority", "whole number"),
    (job(preemptible=1), "preemptible", "true or false"),
    (job(datacenters="dc1"), "datacenters", "must be a list"),
    (job(datacenters=[]), "datacenters", "at least one"),
    (job(meta={1: "a"}), "meta", "key that must be text"),
    (job(meta=TEXTS), "", "larger than the limit"),
    (job(payload=float("nan")), "payload", "holds nan"),
    (job(payload="x" * limits.MAX_PAYLOAD_BYTES), "payload", "larger than the limit"),
    (job(preemption_retry=PreemptionRetry(True, -1)), "preemption_retry.max_retries", "least 0"),
    (job(preemption_retry=PreemptionRetry(True, "all")), "preemption_retry.max_retries", "unlim"),
    (
        job(meta={"armadaproject.io/preemptionRetryCountMax": "0"}),
        "meta.armadaproject.io/preemptionRetryCountMax",
        "at least 1",
    ),
    (Job("j", groups=[]), "groups", "at least one group"),
    (Job("j", groups=[{"name": "g"}]), "groups.0", "instance of Group"),
    (Job("j", groups=[HALF, HALF]), "groups.1", "repeats 'a'"),
    (Job("j", groups=[HALF, replace(HALF, name="b")]), "groups", "add up to 50,002"),
    (Job("j", groups=[Group("g", tasks=[])]), GROUP + "tasks", "at least one task"),
    (Job("j", groups=[Group("g", tasks=[Task("t")] * 2)]), GROUP + "tasks.1", "repeats 't'"),
    (Job("j", groups=[Group("g", tasks=HUGE)]), GROUP + "tasks", "cpu adds up"),
    (with_group(count=10**9), GROUP + "count", "at most 50,000"),
    (with_group(count=10**5000), GROUP + "count", "beyond 64 bits"),
    (with_group(disk_mb=-1), GROUP + "disk_mb", "at least 0"),
    (with_group(ports=[Port("a"), Port("a")]), GROUP + "ports.1", "repeats 'a'"),
    (with_group(ports=[Port("a", static=65536)]), GROUP + "ports.0.static", "at most 65,535"),
    (with_group(ports=[Port(n, static=80) for n in "ab"]), GROUP + "ports.1.static", "taken"),
    (with_group(any_of=[[]]), GROUP + "any_of.0", "at least one constraint"),
    (with_group("system", count=2), GROUP + "count", "once on each node"),
    (with_group("sysbatch", reschedule=Reschedule()), GROUP + "reschedule", "cannot be"),
    (with_group("system", spreads=[Spread(RACK)]), GROUP + "spreads", "no spread"),
    (with_group("system", affinities=[Affinity(RACK)]), GROUP + "affinities", "no affinity"),
    (with_group("system", update=Update(canary=101)), GROUP + "update.canary", "percentage"),
    (with_group("batch", update=Update()), GROUP + "update", "only service and system"),
    (with_group(update=Update(max_parallel=0)), GROUP + "update.max_parallel", "at least 1"),
    (with_group(reschedule=Reschedule(delay=0 * HOUR)), GROUP + "reschedule.delay", "longer"),
    (
        with_group(reschedule=Reschedule(attempts=1, delay=HOUR, interval=HOUR)),
        GROUP + "reschedule.delay",
        "shorter than the interval",
    ),
    (
        with_group(disconnect=Disconnect(lost_after=HOUR, stop_on_client_after=HOUR)),
        GROUP + "disconnect",
        "exclude each other",
    ),
    (job(gang=Gang(), type="system"), "gang", "cannot be a gang"),
    (job(gang=Gang(), group={"update": Update()}), GROUP + "update", "a gang"),
    (job(gang=Gang(), group={"disconnect": Disconnect()}), GROUP + "disconnect", "a gang"),
    (with_task(cpu=0), TASK + "cpu", "unless the task asks for cores"),
    (with_task(cpu=0.5), TASK + "cpu", "whole number, not 0.5"),
    (with_task(memory_mb=0), TASK + "memory_mb", "at least 1"),
    (with_task(memory_max_mb=299), TASK + "memory_max_mb", "at least memory_mb"),
    (with_task(memory_max_mb=float("nan")), TASK + "memory_max_mb", "whole number"),
    (with_task(env={"A": b"x"}), TASK + "env.A", "must be text"),
    (with_task(config=[1]), TASK + "config", "must be a mapping"),
    (with_task(kill_timeout=5), TASK + "kill_timeout", "a timedelta"),
    (with_task(kill_timeout=-HOUR), TASK + "kill_timeout", "negative"),
    (with_task(kill_timeout=timedelta.max), TASK + "kill_timeout", "36,500 days"),
    (with_task(devices=[DeviceRequest("gpu", share=0)]), TASK + "devices.0.share", "at least 1"),
    (with_task(devices=[DeviceRequest("g", share=5, count=2)]), TASK + "devices.0.count", "share"),
    (with_task(devices=[DeviceRequest("nvidia/")]), TASK + "devices.0.name", "vendor/type"),
    (
        with_task(constraints=[Constraint(operator="distinct_hosts")]),
        TASK + "constraints.0.operator",
        "cannot be used here",
    ),
    (with_rule("", "=", "a"), "constraints.0", "needs an attribute"),
    (with_rule(RACK, "regexp", "(?=a)"), "constraints.0.value", "not a regular expression"),
    (with_rule(RACK, "version", "newest"), "constraints.0.value", "not a version range"),
    (with_rule(RACK, "semver", "~> 1.0"), "constraints.0.value", "has no '~>'"),
    (with_rule(RACK, "is_set", "a"), "constraints.0.value", "takes no value"),
    (with_rule(RACK, "set_contains"), "constraints.0.value", "needs a value"),
    (with_rule(RACK, "distinct_property", "0"), "constraints.0.value", "at least 1"),
    (with_rule("", "distinct_hosts", "maybe"), "constraints.0.value", "true or false"),
    (job(affinities=[Affinity(RACK, weight=0)]), "affinities.0.weight", "not be 0"),
    (job(spreads=[Spread(RACK, targets={"a": 60, "b": 41})]), "spreads.0.targets", "than 100"),
    (job(periodic=Periodic(crons=["@daily"])), "periodic", "only batch and sysbatch"),
    (job(parameterized=Parameterized()), "parameterized", "only batch and sysbatch"),
    (job("j" * 500, type="batch", parameterized=Parameterized()), "id", "children"),
    (with_crons(), "periodic.crons", "from 1 to 100"),
    (with_crons("@daily", "61 * * * *"), "periodic.crons.1", "bad minute"),
    (with_crons("@daily", time_zone="Europe"), "periodic.time_zone", "not a time zone"),
    (with_crons("@daily", time_zone="../UTC"), "periodic.time_zone", "not a time zone"),
    (Node("n", cpu=0), "cpu", "at least 1"),
    (Node("n", attributes={"cores": 4}), "attributes.cores", "must be text"),
    (Node("n", dynamic_ports=[2, 1]), "dynamic_ports", "first and the last"),
    (Node("n", dynamic_ports=[2]), "dynamic_ports", "first and the last"),
    (Node("n", reserved_ports=[0]), "reserved_ports.0", "at least 1"),
    (Node("n", devices=[Device("gpu")]), "devices.0.name", "vendor/type/model"),
    (Node("n", devices=[Device("a/b/c")] * 2), "devices.1", "repeats"),
    (Node("n", host_networks=[HostNetwork("lan")] * 2), "host_networks.1", "repeats"),
    (Node("n", heartbeat_ttl=0 * HOUR), "heartbeat_ttl", "longer than 0s"),
    (Config(queues={"a": Queue(weight=0)}), "queues.a.weight", "a number from"),
    (Config(queues={"a": Queue(weight=float("nan"))}), "queues.a.weight", "a number from"),
    (Config(priority_classes={"a": PriorityClass(priority=0)}), "priority_classes.a.priority", "1"),
]


@pytest.mark.parametrize(("value", "path", "cause"), REFUSALS, ids=[r[1] for r in REFUSALS])
def test_refusals_name_the_field_and_the_cause(value, path, cause):
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        VALIDATORS[type(value)](value)
    assert ".".join(map(str, refusal.value.path)) == path


def test_a_whole_message():
    with pytest.raises(InvalidInputError) as refusal:
        validate_job(with_task(env={"a.b": 1}))
    assert str(refusal.value) == "job 'j': groups[0].tasks[0].env['a.b']: must be text, not 1"


def test_something_else_is_no_job():
    with pytest.raises(InvalidInputError, match="instance of Job"):
        validate_job([job()])


def test_text_is_bounded():
    assert validate_text("é\n", what="note", limit=2) == "é\n"
    with pytest.raises(InvalidInputError, match="note has 3 characters"):
        validate_text("abc", what="note", limit=2)


def test_data_is_sorted_json_bounded_to_the_byte():
    data, expected = {"b": (1, None), "a": "é"}, '{"a":"é","b":[1,null]}'.encode()
    assert validate_data(data, what="result", limit=len(expected)) == expected
    with pytest.raises(InvalidInputError, match="result is larger"):
        validate_data(data, what="result", limit=len(expected) - 1)


def cycle():
    value = []
    value.append(value)
    return value


def doubled(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: [float("inf")], "holds inf"),
        (lambda: {"a": 2**63}, "beyond 64 bits"),
        (lambda: {1: 2}, "text for keys"),
        (lambda: [b"raw"], "type bytes"),
        (lambda: {1, 2}, "type set"),
        (lambda: {"\udc00": 1}, "not valid Unicode"),
        (cycle, "contains itself"),
        (lambda: doubled(70), "levels deep"),
        (lambda: doubled(60), "larger than the limit"),
    ],
)
def test_bad_data(make, cause):
    with pytest.raises(InvalidInputError, match=cause):
        validate_data(make(), what="result", limit=10_000)


def cycles():
    value = []
    value += [value, value]
    return value


SHARED = {
    "lists": lambda: Job.single("j", payload=doubled(60)),
    "text": lambda: Job.single("j", meta=dict.fromkeys(map(str, range(9000)), "x" * 2**20)),
    "tasks": lambda: Job("j", groups=[Group("g", tasks=[Task("t")] * 9000)] * 9000),
    "configs": lambda: Job("j", groups=[Group("g", tasks=[Task("t", config=TEXT)] * 9000)]),
    "ports": lambda: Node(
        "n", host_networks=[HostNetwork("h", reserved_ports=range(1, 60_000))] * 9000
    ),
}
TEXT = {"a": ["x" * 2**10] * 2**10}


@pytest.mark.parametrize("make", SHARED.values(), ids=SHARED)
def test_shared_values_are_measured_without_being_written_out(make):
    """Each would take gigabytes, or hours."""
    value = make()
    with pytest.raises(InvalidInputError, match="larger than the limit"):
        (validate_job if isinstance(value, Job) else validate_node)(value)


def test_a_job_just_within_the_limit_passes():
    tasks = [Task(f"t{i}") for i in range(100)]
    meta = dict.fromkeys("abcdefgh", "x" * (2**20 - 300))
    whole = Job("j", groups=[Group("g", tasks=tasks)], meta=meta)
    assert validate_job(whole) == whole


@pytest.mark.parametrize("make", [cycle, cycles, lambda: [*doubled(5000)][:1]])
def test_a_payload_without_an_end_is_refused(make):
    with pytest.raises(InvalidInputError, match=r"contains itself|larger than"):
        validate_job(Job.single("j", payload=make()))


def test_a_leader_lease_of_zero_is_refused():
    with pytest.raises(InvalidInputError, match="leader_lease: must be longer than 0s"):
        validate_config(Config(leader_lease=timedelta(0)))
