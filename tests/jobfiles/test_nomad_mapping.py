"""What a jobspec's settings become, and what its mistakes are called."""

import json
from datetime import timedelta

import pytest

from rota.jobfiles import JobFileError, parse_jobs
from rota.jobfiles.summary import summarize
from rota.projections.model.jobs import DeviceRequest, Job, Lifecycle, Port
from rota.projections.model.policies import (
    Disconnect,
    HealthCheck,
    Migrate,
    Parameterized,
    PayloadRule,
    Periodic,
    Update,
)
from rota.projections.model.preferences import Affinity, Constraint, Operator, Spread

CHECKS = HealthCheck.CHECKS


def spec(job="", group="", task=""):
    """`;` stands for a line break."""
    text = f'job "j" {{;{job};group "g" {{;{group};task "t" {{;driver = "exec";{task};}};}};}};'
    return text.replace(";", "\n")


def read(text, warnings=None):
    (job,) = parse_jobs(text, source="f", on_warning=([] if warnings is None else warnings).append)
    return job


def group_of(**parts):
    return read(spec(**parts)).groups[0]


def test_a_bare_job_has_nomads_defaults_and_no_warning():
    warnings = []
    job = read(spec(), warnings)
    (group,) = job.groups
    assert (job.type, job.priority, job.datacenters, job.pool) == ("service", 50, ("*",), "default")
    assert (group.update, group.migrate) == (
        Update(health_check=CHECKS),
        Migrate(health_check=CHECKS),
    )
    assert (group.count, group.tasks[0].cpu, group.tasks[0].memory_mb) == (1, 100, 300)
    assert not (warnings or group.setup or group.extras or group.tasks[0].setup)


def test_a_file_as_windows_saves_it_gives_the_same_job():
    text = spec(task="template {;data = <<EOF;é;EOF;}")
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)


def test_policies_merge_field_by_field():
    group = group_of(
        job="update {;canary = 1;max_parallel = 5;};"
        'reschedule {;unlimited = false;interval = "1h";}',
        group='update { max_parallel = "2" };reschedule { attempts = 3 }',
    )
    assert group.update == Update(max_parallel=2, canary=1, health_check=CHECKS)
    policy = group.reschedule
    assert (policy.attempts, policy.interval, policy.delay.seconds) == (3, timedelta(hours=1), 30)


def test_which_groups_roll_their_updates():
    assert group_of(job="update { max_parallel = 0 }").update is None
    assert group_of(job='type = "batch"').update is None
    assert group_of(job='type = "system"').update == Update(health_check=CHECKS)


@pytest.mark.parametrize(
    ("function", "fitting"), [("constant", 12), ("exponential", 4), ("fibonacci", 7)]
)
def test_attempts_must_fit_the_interval(function, fitting):
    block = (
        'reschedule {;unlimited = false;interval = "60s";delay = "5s";max_delay = "20s";'
        f'delay_function = "{function}";attempts = N;}}'
    )
    assert group_of(group=block.replace("N", str(fitting))).reschedule.attempts == fitting
    with pytest.raises(JobFileError, match=f"room for {fitting} attempts"):
        group_of(group=block.replace("N", str(fitting + 1)))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("attribute = attr.os;value = true", [Constraint("${attr.os}", Operator.EQUAL, "true")]),
        ('attribute = "a";operator = "not";value = 1', [Constraint("a", Operator.NOT_EQUAL, "1")]),
        ('attribute = "a";version = ">= 1.2"', [Constraint("a", Operator.VERSION, ">= 1.2")]),
        ('distinct_property = "a";value = 2', [Constraint("a", Operator.DISTINCT_PROPERTY, "2")]),
        ("distinct_hosts = true", [Constraint("", Operator.DISTINCT_HOSTS)]),
        ('operator = "distinct_hosts"', [Constraint("", Operator.DISTINCT_HOSTS)]),
        ("distinct_hosts = false", []),
        ('operator = "distinct_hosts";value = "false"', []),
    ],
)
def test_constraint(body, expected):
    assert list(group_of(group=f"constraint {{;{body};}}").constraints) == expected


def test_preferences_and_resources():
    group = group_of(
        group='affinity {;attribute = "a";regexp = "b";weight = -5;};'
        'spread {;attribute = "${meta.rack}";target "r1" { percent = 70 };};'
        "ephemeral_disk {;size = 5;migrate = true;};scaling {;min = 3;max = 5;}",
        task='resources {;cores = 2;memory_max = -1;device "gpu" { count = 2 };};'
        'lifecycle {;hook = "prestart";sidecar = true;}',
    )
    (task,) = group.tasks
    assert group.affinities == (Affinity("a", Operator.REGEXP, "b", weight=-5),)
    assert group.spreads == (Spread("${meta.rack}", targets={"r1": 70}),)
    assert (group.count, group.disk_mb, group.sticky) == (3, 5, True)
    assert (task.cpu, task.cores, task.memory_max_mb) == (0, 2, None)
    assert (task.devices, task.lifecycle) == ((DeviceRequest("gpu", count=2),), Lifecycle.SIDECAR)


def test_templates_for_children():
    job = read(spec(job='type = "batch";periodic {;cron = "@daily";prohibit_overlap = true;}'))
    assert job.periodic == Periodic(crons=["@daily"], prohibit_overlap=True)
    job = read(
        spec(job='type = "batch";parameterized {;payload = "required";meta_required = ["a"];}')
    )
    assert job.parameterized == Parameterized(payload=PayloadRule.REQUIRED, meta_required=["a"])


def test_older_keys():
    ports = 'resources {;network {;port "http" {};};}'
    warnings = []
    job = read(
        spec(
            job='task "alone" { driver = "exec" }',
            group='max_client_disconnect = "1h";prevent_reschedule_on_lost = true;'
            f'network {{;port "db" {{;static = "5432";to = -1;}};}};task "s" {{;{ports};}}',
            task=ports,
        ),
        warnings,
    )
    alone, group = job.groups
    assert (alone.name, alone.tasks[0].name) == ("alone", "alone")
    assert group.disconnect == Disconnect(lost_after=timedelta(hours=1), replace=False)
    assert group.ports == (Port("db", static=5432), Port("http"), Port("t_http"))
    assert ["'t_http'" in warning for warning in warnings] == [True]


CARRYING = spec(
    job='vault { role = "r" }',
    group='restart { attempts = 9 };volume "v" { source = "s" };service {;name = "web";port = 80;}',
    task='user = "u";env = {A = 1};config {;unset = null;mount { a = 1 };b "c" { d = 2 };};'
    'template {;data = "x";splay = "1m";change_mode = "restart";uid = 0;};logs { max_files = 3 }',
)
CARRYING_JSON = {
    "ID": "j",
    "Version": 7,
    "Update": None,
    "TaskGroups": [
        {
            "Name": "g",
            "RestartPolicy": {"Attempts": 9, "Mode": "fail"},
            "Volumes": {"v": {"Name": "v", "Source": "s", "ReadOnly": False}},
            "Services": [{"Name": "web", "PortLabel": "80", "Provider": "consul"}],
            "Tasks": [
                {
                    "name": "t",
                    "Driver": "exec",
                    "User": "u",
                    "Env": {"A": "1"},
                    "Vault": {"Role": "r", "Env": True},
                    "Config": {"mount": [{"a": 1}], "b": [{"c": [{"d": 2}]}]},
                    "Templates": [{"EmbeddedTmpl": "x", "Splay": 60 * 10**9, "Uid": 0}],
                    "LogConfig": {"MaxFiles": 3, "MaxFileSizeMB": 10},
                    "Resources": {"CPU": 100, "Cores": 0, "MemoryMaxMB": 0},
                }
            ],
        }
    ],
}


def test_carried_parts_are_split_by_whether_a_change_is_destructive():
    (group,) = read(CARRYING).groups
    (task,) = group.tasks
    assert group.setup == {"volume": {"v": {"name": "v", "source": "s"}}}
    assert group.extras == {"service": ({"name": "web", "port": "80"},)}
    assert task.setup == {
        "user": "u",
        "vault": {"role": "r"},
        "template": ({"data": "x", "splay": "1m", "uid": 0},),
    }
    assert task.extras == {"restart": {"attempts": 9}, "logs": {"max_files": 3}}


@pytest.mark.parametrize("data", [CARRYING_JSON, {"Job": CARRYING_JSON, "EnforceIndex": False}])
def test_json_gives_the_same_job_as_hcl(data):
    assert read(json.dumps(data)) == read(CARRYING)


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        ({"job": 'namespace = "ops"'}, "namespace 'ops'"),
        ({"job": 'region = "eu"'}, "region 'eu'"),
        ({"job": 'multiregion {;region "eu" {};}'}, "multiregion"),
        ({"group": 'volume "v" {}'}, "volume 'v'"),
        ({"group": 'network { mode = "bridge" }'}, "mode 'bridge'"),
        ({"group": "service {}"}, "Consul service"),
        ({"group": "service {;connect {;sidecar_service {};};}"}, "connect"),
        ({"group": 'consul { partition = "p" }'}, "partition 'p'"),
        ({"task": "vault {}"}, "vault"),
        ({"task": 'kill_signal = "SIGINT"'}, "kill_signal"),
        ({"task": "resources {;network { mbits = 10 };}"}, "mbits"),
        ({"task": 'resources {;numa { affinity = "require" };}'}, "numa"),
        ({"job": 'update { stagger = "1m" }'}, "stagger"),
        ({"job": 'meta { a = "${NOMAD_DC}" }'}, "the job's meta"),
        ({"group": "disconnect { replace = false }"}, "replace"),
        ({"group": "prevent_reschedule_on_lost = true"}, "prevent_reschedule_on_lost"),
        ({"group": "restart { attempts = 2 }"}, "restart"),
        ({"job": 'type = "system"', "task": 'restart {;attempts = 0;mode = "delay";}'}, "restart"),
        ({"group": "ephemeral_disk { sticky = true }"}, "sticky"),
        ({"group": "ephemeral_disk { migrate = true }"}, "migrate"),
        ({"group": "scaling { max = 3 }"}, "scaling"),
        ({"group": 'network { mode = "none" }'}, "mode 'none'"),
        ({"group": 'network { hostname = "h" }'}, "hostname 'h'"),
        ({"group": 'network {;dns { servers = ["s"] };}'}, "dns"),
        ({"group": 'network {;port "p" { to = 80 };}'}, "`to`"),
        ({"group": 'service {;provider = "nomad";name = "web";}'}, "a service"),
        ({"group": 'service {;provider = "nomad";check { type = "tcp" };}'}, "check"),
        ({"task": 'service {;provider = "nomad";check {;check_restart {};};}'}, "check_restart"),
        ({"task": 'template { data = "x" }'}, "template"),
        ({"task": 'artifact { source = "x" }'}, "artifact"),
        ({"task": 'volume_mount { volume = "v" }'}, "volume_mount"),
        ({"task": 'csi_plugin { id = "p" }'}, "csi_plugin"),
        ({"task": 'action "a" { command = "x" }'}, "action"),
        ({"task": 'user = "nobody"'}, "user 'nobody'"),
        ({"task": "identity { env = true }"}, "identity"),
        ({"task": "logs { disabled = true }"}, "logs"),
        ({"task": "logs { disabled = true }"}, "logs"),
        ({"task": "kill_signal = SIGINT"}, "kill_signal"),
        ({"task": 'dispatch_payload { file = "../x" }'}, "dispatch_payload"),
        ({"task": "resources { memory_max = -1 }"}, "memory_max"),
        ({"task": 'env { A = "${NOMAD_UPSTREAM_ADDR_db}" }'}, "'NOMAD_UPSTREAM_ADDR_db'"),
        ({"task": 'config { args = ["pin $NOMAD_CPU_CORES"] }'}, "'NOMAD_CPU_CORES'"),
        ({"task": 'meta { a = "${node.name}" }'}, "'node.name'"),
    ],
)
def test_what_is_not_honoured_is_named(parts, name):
    warnings = []
    read(spec(**parts), warnings)
    assert f"{name} is not honoured" in warnings[-1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (spec().replace('"exec"', "raw_exec"), "${raw_exec}"),
        (spec(task="config { command = sleep }"), "put it in quotes"),
        (spec('type = "batch";parameterized { meta_optional = [size] }'), "${size}"),
        (spec(task="config { oom_score_adj = 1 }").replace("exec", "raw_exec"), "oom_score_adj"),
        (json.dumps(CARRYING_JSON | {"Payload": "eA=="}), "Payload: it is not honoured"),
    ],
    ids=range(5),
)
def test_what_would_not_work_as_meant_is_named(text, said):
    warnings = []
    read(text, warnings)
    assert any(said in warning for warning in warnings)


def test_a_token_is_warned_of_without_its_value():
    warnings = []
    read(spec('vault_token = "hunter2"'), warnings)
    assert ["vault_token" in each and "hunter2" not in each for each in warnings] == [True]


@pytest.mark.parametrize(
    "parts",
    [
        {"group": "restart { attempts = 0 }"},
        {"group": 'disconnect {;replace = false;lost_after = "1h";}'},
        {"group": 'shutdown_delay = "1s";network {;port "p" {;static = 80;to = 80;};}'},
        {"task": 'env { a = "${node.class} ${node.region}" };config { args = ["${a}"] }'},
    ],
)
def test_what_is_honoured_gets_no_warning(parts):
    warnings = []
    read(spec(**parts), warnings)
    assert warnings == []


def test_a_gateway_stands_in_for_the_task_that_its_group_lacks():
    service = 'service {;name = "edge";connect {;gateway {;mesh {};};};}'
    warnings = []
    [group] = read(f'job "j" {{;group "g" {{;{service};}};}}'.replace(";", "\n"), warnings).groups
    assert [task.name for task in group.tasks] == ["connect-gateway-edge"]
    assert "only stands in" in warnings[-1]
    assert [task.name for task in group_of(group=service).tasks] == ["t"]


def test_defaults_that_are_spelt_out_get_no_warning():
    warnings = []
    job = 'region = "global";namespace = "default"'
    read(spec(job, 'network { mode = "host" };service { provider = "nomad" }'), warnings)
    assert warnings == []


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"group": "cuont = 2 #!"}, "unknown key 'cuont' in group; did you mean 'count'?"),
        ({"task": "resource {} #!"}, "did you mean 'resources'?"),
        ({"task": 'template {;destinaton = "x" #!;}'}, "did you mean 'destination'?"),
        ({"task": "resources {;memory = -5 #!;}"}, "memory: must be at least 0, not -5"),
        ({"task": "resources {;cpu = 1.5 #!;}"}, "expected a whole number, not 1.5"),
        ({"task": "resources {;cpu = 1;cores = 1 #!;}"}, "not both"),
        ({"task": "resources {;memory = 50;memory_max = 20 #!;}"}, "must be at least memory"),
        ({"task": "resources {};resources {} #!"}, "only one resources block"),
        ({"task": "resources = {} #!"}, "is a block"),
        ({"task": "env { A = [1] } #!"}, '"A": expected a string'),
        ({"task": 'kill_timeout = "1d" #!'}, "not a duration"),
        ({"job": 'datacenters = "dc1" #!'}, "expected a list"),
        ({"job": 'type = "servce" #!'}, "did you mean 'service'?"),
        ({"job": "priority = 500 #!"}, "at most 100"),
        ({"job": "group {} #!"}, "takes one label"),
        ({"job": 'type = "batch";periodic {;cron = "x" #!;}'}, "cron"),
        ({"job": 'type = "batch";update { canary = 1 } #!'}, "a batch job cannot have"),
        ({"job": 'type = "system";reschedule { attempts = 0 } #!'}, "a system job cannot have"),
        ({"job": 'reschedule {;delay = "1s" #!;}'}, "at least 5s"),
        ({"group": "reschedule {;attempts = 2 #!;}"}, "also set unlimited = false"),
        ({"group": "count = 1000000000 #!"}, "at most"),
        ({"group": 'network {;port "a" {;static = 70000 #!;};}'}, "at most 65,535"),
        ({"group": 'network {;port "a" {};port "a" {} #!;}'}, "repeats"),
        ({"group": 'constraint {;attribute = "a";operator = "regexp";value = "(" #!;}'}, "value"),
        ({"task": "user = <<EOF;a;${var.absent} #!;EOF"}, "no variable 'absent'"),
        ({"task": "user = #!"}, "unexpected end of line"),
    ],
)
def test_a_mistake_is_named_with_its_line(parts, cause):
    """The line at fault is marked with `#!`."""
    text = spec(**parts)
    with pytest.raises(JobFileError) as refusal:
        read(text)
    assert cause in refusal.value.message
    assert (refusal.value.source, refusal.value.line) == (
        "f",
        text[: text.index("#!")].count("\n") + 1,
    )


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('"Cuont": 1', "TaskGroups[0].Cuont: unknown key; did you mean 'Count'?"),
        ('"Count": -1', "TaskGroups[0].Count: must be at least 0"),
        ('"Count": 1000000000', "at most"),
        ('"Networks": {}', "expected a list"),
    ],
)
def test_a_mistake_in_json_is_named_with_its_line(setting, cause):
    text = f'{{"Job": {{"ID": "j", "TaskGroups": [{{\n{setting},\n"Name": "g", "Tasks": []}}]}}}}'
    with pytest.raises(JobFileError) as refusal:
        read(text)
    assert cause in refusal.value.message
    assert refusal.value.line == 2


def test_what_tasks_inherit_counts_towards_the_limits():
    tasks = 'dynamic "task" {;for_each = range(999);labels = [task.key];content {};}'
    with pytest.raises(JobFileError, match="steps to evaluate"):
        read(spec(job='vault { role = format("%900000s", "") }', group=tasks))


def test_a_second_job_with_the_same_id_is_refused():
    with pytest.raises(JobFileError, match="a second job has the id 'j'"):
        read(spec() + spec())


def test_summary_of_a_job_that_was_built_in_python():
    job = Job.single("a", type="batch", cpu=7, ports=[Port("z"), Port("b"), Port("s", static=80)])
    assert summarize(job)["groups"] == [
        {
            "name": "main",
            "count": 1,
            "cpu": 7,
            "memory_mb": 300,
            "devices": [],
            "static_ports": {"s": 80},
            "dynamic_ports": ["b", "z"],
            "reschedule": {
                "attempts": 1,
                "interval_s": 86400,
                "delay_s": 5,
                "delay_function": "constant",
                "max_delay_s": 0,
                "unlimited": False,
            },
        }
    ]
