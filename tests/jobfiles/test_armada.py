from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from rota.jobfiles import JobFileError, load_jobs, parse_jobs
from rota.projections.model.jobs import DeviceRequest, Port
from rota.projections.model.nodes import Node
from rota.projections.model.policies import Gang, PreemptionRetry, Reschedule
from rota.projections.model.preferences import Toleration
from rota.scheduler.rules.operators import node_passes
from rota.scheduler.rules.preemption_retry import annotated_retry

SAMPLES = Path(__file__).parents[3] / "shared" / "jobspecs" / "armada"
ARMADA = "armadaproject.io/"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def container(name="c", cpu=1, memory="64Mi", more=(), **fields):
    amounts = {"cpu": cpu, "memory": memory, **dict(more)}
    return {"name": name, "resources": {"requests": amounts, "limits": amounts}, **fields}


def entry(*containers, job=(), **pod):
    return {"podSpec": {"containers": list(containers) or [container()], **pod}, **dict(job)}


def member(*containers, size="2", gang="g", pod=(), **annotations):
    annotations = {"gangId": gang, "gangCardinality": size, **annotations}
    annotations = {ARMADA + key: value for key, value in annotations.items()}
    return entry(*containers, job={"annotations": annotations}, **dict(pod))


def affinity(*terms):
    expressions = [
        [{"key": key, "operator": operator, "values": values} for key, operator, *values in term]
        for term in terms
    ]
    terms = [{"matchExpressions": term} for term in expressions]
    return entry(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})


def text(*entries, **top):
    return yaml.safe_dump({"queue": "q", "jobSetId": "set", "jobs": list(entries), **top})


def load(*entries, warn=pytest.fail):
    return parse_jobs(text(*entries), on_warning=warn)


def group(item, warn=pytest.fail):
    return load(item, warn=warn)[0].groups[0]


def totals(group):
    cpu, memory = (sum(getattr(t, name) for t in group.tasks) for name in ("cpu", "memory_mb"))
    return cpu, memory, group.disk_mb


def test_a_plain_job():
    variables = [{"name": "PORT", "value": 80}, {"name": "IP", "valueFrom": {"fieldRef": "ip"}}]
    main = container(cpu=0.1, image="alpine", args=["sleep", 5], env=variables, tty=True)
    (job,) = load(entry(main, job={"priority": 2.5, "labels": {"team": "a"}}, volumes=[]))
    assert (job.type, job.queue, job.queue_priority, job.gang) == ("batch", "q", 3, None)
    assert (job.priority_class, job.priority, job.preemptible) == ("armada-default", 50, False)
    (only,) = job.groups
    assert (only.meta, only.setup) == ({"team": "a"}, {"volumes": ()})
    assert (totals(only), only.reschedule) == ((100, 64, 8192), Reschedule(attempts=0))
    (task,) = only.tasks
    assert (task.driver, task.env, task.kill_timeout) == ("", {"PORT": "80"}, timedelta(seconds=1))
    assert task.config == {
        "image": "alpine",
        "args": ("sleep", "5"),
        "env": ({"name": "IP", "valueFrom": {"fieldRef": "ip"}},),
        "tty": True,
    }


def test_priorities_are_clamped_and_unknown_classes_left_to_the_engine():
    first, second = load(
        entry(job={"priority": -3}, priorityClassName="armada-preemptible"),
        entry(job={"priority": 1e20}, priorityClassName="ours"),
    )
    assert (first.queue_priority, first.preemptible) == (0, True)
    assert (second.queue_priority, second.priority_class) == (2**32 - 1, "ours")


def test_an_init_container_can_outweigh_the_others():
    """The last of Armada's worked quantities."""
    init = [container("i", "3500m"), container("j", 3)]
    pod = group(entry(container("a", 1), container("b", 2), initContainers=init))
    assert totals(pod) == (3500, 128, 16384)
    assert [item["name"] for item in pod.setup["initContainers"]] == ["i", "j"]


def test_sidecars_add_up_and_memory_is_rounded_once():
    init = [container("i", 2), container("side", 2, "1100k", restartPolicy="Always")]
    pod = group(entry(container("a", 1, "1100k"), initContainers=init))
    assert totals(pod) == (3000, 64, 16384)
    assert [task.lifecycle for task in pod.tasks] == ["main", "sidecar"]
    assert totals(group(entry(*(container(name, 1, "1100k") for name in "abc"))))[1] == 4


def test_defaults_and_devices():
    gpus = {"nvidia.com/gpu": 2, "example.org/fpga": 0}
    pod = group(entry({"name": "c", "resources": {"requests": gpus, "limits": gpus}}))
    assert totals(pod) == (1000, 1024, 8192)
    assert pod.tasks[0].devices == (DeviceRequest("nvidia/gpu", count=2),)


def test_only_host_ports_are_reserved():
    ports = [{"containerPort": 80, "hostPort": 8080, "protocol": "TCP"}, {"containerPort": 81}]
    assert group(entry(container(ports=ports))).ports == (Port("port-80", static=8080, to=80),)


NODES = [
    Node("bare"),
    Node("a9", meta={"zone": "a", "gen": "9"}),
    Node("b10", attributes={"zone": "b", "gen": "10"}),
    Node("cx", meta={"zone": "c", "gen": "x"}),
]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (entry(nodeSelector={"zone": "b", "gen": 10}), "b10"),
        (entry(nodeSelector={"kubernetes.io/hostname": "cx"}), "cx"),
        (entry(nodeName="a9"), "a9"),
        (affinity([("zone", "In", "a", "b")]), "a9 b10"),
        (affinity([("zone", "NotIn", "a", "b")]), "bare cx"),
        (affinity([("zone", "Exists"), ("gen", "NotIn", 9)]), "b10 cx"),
        (affinity([("gen", "Gt", "9")]), "b10"),
        (affinity([("gen", "Lt", "10")], [], [("zone", "DoesNotExist")]), "bare a9"),
    ],
)
def test_choice_of_nodes(item, expected):
    pod = group(item)
    alternatives = [pod.constraints + rules for rules in pod.any_of or [()]]
    chosen = [n for n in NODES if any(all(node_passes(r, n) for r in a) for a in alternatives)]
    assert [node.name for node in chosen] == expected.split()


def test_tolerations():
    written = [
        {"operator": "Exists"},
        {"key": "a", "effect": "NoSchedule"},
        {"key": "b", "value": True},
    ]
    assert group(entry(tolerations=written)).tolerations == (
        Toleration(""),
        Toleration("a", value="", effect="NoSchedule"),
        Toleration("b", value="true"),
    )


def test_a_gang_becomes_one_job():
    terms = {"size": 3, "gangNodeUniformityLabel": "rack", "preemptionRetryCountMax": "2"}
    gang, single = load(
        member(preemptionRetryEnabled="true", **terms),
        member(size="1", gang="alone"),
        member(container(cpu=2), preemptionRetryEnabled="1", **terms),
        member(preemptionRetryEnabled="T", **terms),
    )
    assert (gang.gang, single.gang) == (Gang(uniform_label="rack"), None)
    assert [(g.count, g.tasks[0].cpu) for g in gang.groups] == [(2, 1000), (1, 2000)]
    assert annotated_retry(gang) == PreemptionRetry(True, 2)


def test_ids_follow_what_a_file_says_and_not_its_layout():
    def ids(content):
        return [job.id for job in parse_jobs(content)]

    twins = text(entry(), entry())
    assert ids(twins) == ids("# again\n" + yaml.safe_dump(yaml.safe_load(twins), indent=4))
    accents = [text(entry(job={"namespace": name})) for name in ("\u00e9", "e\u0301")]
    assert ids(accents[0]) == ids(accents[1])
    others = ids(text(entry())) + ids(text(entry(container(cpu=2)))) + ids(text(entry(), queue="r"))
    assert len({*ids(twins), *others}) == 5


def test_a_repeated_client_id_is_dropped():
    notes = []
    jobs = load(*(entry(job={"clientId": name}) for name in "aba"), warn=notes.append)
    assert [job.id for job in jobs] == ["q/a", "q/b"]
    assert len(notes) == 1 and "'a' repeats" in notes[0]


@pytest.mark.parametrize(
    ("item", "warning"),
    [
        (entry(topologySpreadConstraints=[]), "topologySpreadConstraints is not honoured"),
        (entry(affinity={"podAntiAffinity": {}}), "podAntiAffinity is not honoured"),
        (entry(quantumZone="a"), "unknown key 'quantumZone'"),
        (entry(job={"annotations": {ARMADA + "gangID": "g"}}), f"did you mean '{ARMADA}gangId'"),
        (entry(job={"annotations": {ARMADA + "gangCardinality": "2"}}), "no effect without"),
    ],
)
def test_what_is_not_honoured_is_named(item, warning):
    notes = []
    load(item, warn=notes.append)
    assert len(notes) == 1 and warning in notes[0]


def test_work_is_placed_by_requests_where_limits_are_higher():
    notes, resources = [], {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi", "cpu": 3}}
    (task,) = group(entry({"name": "c", "resources": resources}), notes.append).tasks
    assert (task.cpu, task.memory_mb, task.memory_max_mb) == (3000, 1024, 2048)
    assert len(notes) == 1 and "requests and limits differ" in notes[0]


PREFERRED = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}}
ABOVE = {"name": "c", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([member()], "gang 'g' is incomplete: its cardinality is 2, and the file has 1"),
        ([member()] * 3, "too many members"),
        ([member(), member(size="3")], "disagree on .*gangCardinality: '3' here, and '2' on line"),
        ([member(), member(size="1")], "disagree on .*gangCardinality"),
        ([member(), member(pod={"priorityClassName": "x"})], "disagree on priorityClassName"),
        ([member(), member(gangNodeUniformityLabel="a")], "disagree on .*UniformityLabel"),
        ([member(), member(preemptionRetryEnabled="true")], "disagree on .*RetryEnabled"),
        ([member(), member(preemptionRetryCountMax="1")], "disagree on .*RetryCountMax"),
        ([member(failFast="false")] * 2, "must be true in a gang"),
        ([member(gang="")], "must not be empty"),
        ([member(size="0")], "at least 1"),
        ([member(size="1", preemptionRetryCountMax="0")], "CountMax must be a whole number"),
        ([entry(job={"annotations": {ARMADA + "gangId": "g"}})], "needs the annotation"),
        ([{"priority": 1}], "needs either podSpec"),
        ([entry(job={"podSpecs": [{}]})], "needs either podSpec"),
        ([entry(nodeSelecter={})], "did you mean 'nodeSelector'"),
        ([entry(containers=[])], "at least one container"),
        ([entry(container(), container())], "second container is named 'c'"),
        ([entry({"name": "c"})], "'resources' is missing"),
        ([entry(ABOVE)], "cpu: the request is above the limit"),
        ([entry(container(memory="1GB"))], "memory: '1GB' is not a quantity"),
        ([entry(container(memory="400m"))], "memory: must be at least 1Mi"),
        ([entry(container(memory="1E"))], "memory_mb: must be at most"),
        ([entry(container(cpu=-1))], "cpu: must not be negative"),
        ([entry(container(more={"memroy": 1}))], "did you mean 'memory'"),
        ([entry(container(ports=[{"containerPort": 80}] * 2))], "port 80 appears twice"),
        ([entry(terminationGracePeriodSeconds=301)], "from 0 to 300"),
        ([entry(affinity=PREFERRED)], "only required node affinity"),
        ([affinity([])], "no term that a node could match"),
        ([affinity([("a", "In")])], "at least one value"),
        ([affinity([("a", "Gt", "x")])], "one whole number"),
        ([entry(tolerations=[{"value": "a"}])], "needs the operator Exists"),
    ],
)
def test_refusals(entries, cause):
    with pytest.raises(JobFileError, match=rf"^<text>:\d+:\d+: .*{cause}"):
        load(*entries)


@pytest.mark.parametrize("key", ["queue", "jobSetId"])
def test_a_submission_needs_its_queue_and_job_set(key):
    with pytest.raises(JobFileError, match=key):
        parse_jobs(text(entry(), **{key: None}))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="Armada's own files are not here")
def test_armadas_own_files():
    found = {}
    for path in SAMPLES.glob("*.yaml"):
        notes = []
        try:
            (job,) = load_jobs(path, on_warning=notes.append)
        except JobFileError as error:
            found[path.stem] = error.message
        else:
            found[path.stem] = [totals(group)[:2] for group in job.groups]
            assert bool(notes) == path.stem.startswith("testsuite-")
    assert found == {
        "example-job": [(200, 128)],
        "example-preemptible-job": [(200, 128)],
        "example-job-with-ingress": [(500, 256)],
        "example-job-with-service": [(500, 256)],
        "example-gang-job": [(1000, 512), (500, 256), (500, 256)],
        "two-container-job": [(300, 128)],
        "testsuite-priorityclass-default": [(100, 25)],
        "testsuite-submit-gpu-2x3": [(100, 200)],
        "testsuite-gang": "gang 'my-gang' is incomplete: its cardinality is 3, and the file has 1",
    }


def test_a_deadline_is_a_time_limit():
    [job] = load(entry(activeDeadlineSeconds=60))
    assert job.groups[0].time_limit.total_seconds() == 60
    with pytest.raises(JobFileError, match="from 1 to"):
        load(entry(activeDeadlineSeconds=0))
