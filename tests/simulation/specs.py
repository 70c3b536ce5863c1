"""Random settings, nodes and jobs, small enough that they are often in each other's way.

Each seed uses only some of the features, because a few that meet often find more than all of
them meeting rarely.
"""

from datetime import timedelta

from msgspec.structs import replace

from rota.projections.model.config import Algorithm, Config, Preemption, PriorityClass, Queue
from rota.projections.model.jobs import DeviceRequest, Group, Job, JobType, Lifecycle, Port, Task
from rota.projections.model.nodes import Device, HostNetwork, Node
from rota.projections.model.policies import (
    After,
    Concurrency,
    DelayFunction,
    Disconnect,
    Gang,
    HealthCheck,
    Migrate,
    Parameterized,
    Periodic,
    PreemptionRetry,
    Reconcile,
    Reschedule,
    RetryRule,
    Update,
)
from rota.projections.model.preferences import Affinity, Constraint, Spread, Taint, Toleration
from tests.simulation.virtual_time import START

FEATURES = (
    "arrays",
    "constraints",
    "dependencies",
    "deployments",
    "devices",
    "disconnects",
    "drains",
    "fair shares",
    "gangs",
    "keys",
    "launches",
    "old agents",
    "patience",
    "ports",
    "preemption",
    "queues",
    "retirement",
    "retries",
    "retry rules",
    "system jobs",
    "time limits",
    "times",
    "updates",
)
SECRET = "hunter2"
LONGEST_DELAY = timedelta(seconds=100)  # of any timer that a run waits for
RACK = "${meta.rack}"
_STATIC_PORTS = (80, 443)
_CONSTRAINTS = (
    Constraint(RACK, "=", "r0"),
    Constraint(RACK, "!=", "r1"),
    Constraint("${node.unique.name}", "regexp", "^n[0-2]$"),
    Constraint("${attr.cores}", ">", "4"),
    Constraint(operator="distinct_hosts"),
    Constraint(operator="distinct_hosts"),
    Constraint(RACK, "distinct_property", "1"),
    Constraint(RACK, "distinct_property", "2"),
)
_RULES = (
    RetryRule("fail_job", exit_codes=[78]),
    RetryRule("fail_job", reasons=["time_limit", "node_lost"]),
    RetryRule("fail", errors=["ValueError"]),
    RetryRule("fail", reasons=["drained", "node_lost"]),
    RetryRule("retry", reasons=["out_of_memory"], memory_factor=2),
    RetryRule("retry", reasons=["out_of_memory"], exit_codes=[137], memory_factor=3.5, limit=3),
    RetryRule("retry", reasons=["node_lost"], limit=1),
    RetryRule("retry", reasons=["drained"]),
    RetryRule("retry", reasons=["time_limit"], limit=1, delay=0),
    RetryRule("retry", exit_codes=[1, 137], delay=3),
    RetryRule("ignore", message="connection reset"),
    RetryRule("ignore", reasons=["drained", "time_limit"], limit=2, delay=5),
)
FAILURES = (  # what a node may report
    {"exit_code": 137},
    {"exit_code": 137, "reason": "out_of_memory"},
    {"exit_code": 137, "reason": "out_of_memory"},
    {"exit_code": 78},
    {"exit_code": 1, "errors": ["UnicodeError", "ValueError", "Exception"]},
    {"message": "read: connection reset by peer", "errors": ["OSError"]},
    {},
)


class Specs:
    def __init__(self, random, features):
        self._random, self._features = random, features
        self._pick = random.choice
        self._roominess = self._pick([1, 1, 3])
        self.now = START  # about when the next step is taken
        self._made = []

    def config(self):
        preempts = [self._uses("preemption", 0.9) for _ in JobType]
        limits = self._pick([{"max_cpu": 2000}, {"max_memory_mb": 1536}, {"max_devices": 1}])
        queues = {
            "a": Queue(weight=2, retry_rules=self._rules(0.3), **limits),
            "b": Queue(max_cpu=self._pick([None, 3000]), weight=self._pick([1, 1, 0.5, 3])),
        }
        fair_share = self._uses("fair shares", 0.9)
        return Config(
            algorithm=self._pick(list(Algorithm)),
            preemption=Preemption(
                **dict(zip(JobType, preempts, strict=True)), fair_share=fair_share
            ),
            preemption_retry=self._retry() if self._chance(0.3) else PreemptionRetry(),
            queues=queues if self._uses("queues", 0.9) else {},
            priority_classes={"urgent": PriorityClass(priority=90, preemptible=False)},
            gang_patience=self._seconds(None, 0, 20, 60),
            patience=self._seconds(0, 0, 5, 20) if self._uses("patience", 0.9) else None,
            system_deployments=self._chance(0.8),
            retire_after=self._seconds(1, 30) if self._uses("retirement") else None,
            scheduler_timeout=timedelta(seconds=3),
            leader_lease=timedelta(seconds=3),
            retry_rules=self._rules(0.3),
        )

    def node(self, name):
        choosy = self._uses("constraints")
        reserves = self._uses("ports", 0.3)
        return Node(
            name,
            cpu=self._pick([1000, 2000, 2000, 3000, 4000]) * self._roominess,
            memory_mb=self._pick([1024, 2048, 4096]) * self._roominess,
            disk_mb=self._pick([None, None, 1000]),
            cores=self._pick([None, 4]),
            datacenter=self._pick(["dc1", "dc1", "dc2"]),
            pool="spare" if choosy and self._chance(0.1) else "default",
            attributes={"cores": self._pick(["2", "16", "16"])},
            meta={"rack": self._pick(["r0", "r1", "r2"])} if self._chance(0.93) else {},
            drivers=["exec"] if choosy and self._chance(0.15) else [],
            devices=self._some("devices", 0.7, Device("acme/gpu/x1", count=self._pick([1, 2]))),
            reserved_ports=[self._pick([*_STATIC_PORTS, 20000])] if reserves else [],
            dynamic_ports=(20000, self._pick([20001, 20003, 20100])),
            host_networks=self._some("ports", 0.5, HostNetwork("lan", addresses=["a", "b"])),
            taints=self._some("constraints", 0.15, Taint("gpu")),
            heartbeat_ttl=self._seconds(None, None, 60),
            agent_release=1 if self._uses("old agents", 0.3) else None,
        )

    def job(self, id):
        kinds = ["service", "batch"] * 2 + ["system", "sysbatch"] * self._uses("system jobs")
        kinds += ["service"] * 3 * self._uses("deployments") + ["batch"] * 3 * self._uses("arrays")
        kind = self._pick(kinds)
        counted, finite = kind in ("service", "batch"), kind.endswith("batch")
        gang = counted and self._uses("gangs", 0.4)
        reschedule = self._reschedule() if counted else None
        names = self._pick(["x", "x", "x", "xy"])
        launcher = self._pick(["cron", "call"]) if finite and self._uses("launches", 0.4) else None
        periodic = Periodic(crons=["* * * * *"], prohibit_overlap=self._chance(0.7))
        annotated = {"armadaproject.io/preemptionRetryCountMax": "1"}
        job = Job(
            id,
            type=kind,
            groups=[self._group(name, kind, gang, reschedule) for name in names],
            priority=self._priority(),
            priority_class="urgent" if self._chance(0.05) else None,
            preemptible=self._chance(0.9),
            datacenters=["dc1"] if self._uses("constraints", 0.2) else ["*"],
            pool="all" if self._uses("constraints", 0.2) else "default",
            constraints=self._some("constraints", 0.25, self._pick(_CONSTRAINTS)),
            all_at_once=self._chance(0.1),
            queue=self._queue(),
            queue_priority=self._pick([0, 0, 1]),
            preemption_retry=self._retry() if self._chance(0.5) else None,
            annotations=annotated if self._chance(0.15) else {},
            gang=Gang(uniform_label=self._pick([None, None, "rack"])) if gang else None,
            periodic=periodic if launcher == "cron" else None,
            parameterized=Parameterized() if launcher == "call" else None,
        )
        job = replace(job, **self._gates(job))
        self._made.append(job)
        return job

    def crowd(self, id):
        """A plain batch job that fills nodes, needs most of one, or slips in between."""
        cpu, count, limit = self._pick([(500, 8, 100), (500, 8, 100), (2000, 1, 40), (250, 3, 15)])
        task = Task("main", cpu=cpu * self._roominess, memory_mb=100)
        group = Group(
            "x",
            tasks=[task],
            count=count,
            disk_mb=10,
            reschedule=self._reschedule(),
            time_limit=self._seconds(limit) if self._uses("patience", 0.9) else None,
        )
        gang = Gang() if self._uses("gangs", 0.2) else None
        return Job(id, type="batch", groups=[group], queue=self._queue(), gang=gang)

    def _gates(self, job):
        """What it waits for. Once it is changed that may be a later job, and so close a cycle."""
        if job.type == "system":
            return {}
        key = Concurrency(self._pick("kkl"), limit=self._pick([1, 1, 2]))
        gates = {"concurrency": key if self._uses("keys", 0.7) else None}
        if job.periodic or job.parameterized:
            return gates
        others = [each for each in self._made if each.id != job.id]
        awaited = self._random.sample(others, min(len(others), self._pick([1, 1, 2])))
        after = [After(each.id, self._pick(_endings(each))) for each in awaited]
        start, end = self.now + self._seconds(-5, 10, 40), self.now + self._seconds(45, 90)
        return gates | {
            "after": after if self._uses("dependencies", 0.7) else [],
            "start_at": start if self._uses("times", 0.3) else None,
            "expires_at": end if self._uses("times", 0.3) else None,
        }

    def changed(self, job):
        """Another version of the job. Its reschedule policy stays, as budgets are judged by it."""
        groups = list(job.groups)
        at = self._random.randrange(len(groups))
        old, pick = groups[at], self._pick
        other = self._group(old.name, job.type, job.gang is not None, old.reschedule)
        parts = ["tasks", "tasks", "tasks", "group", "count", "groups", "job", "job"]
        match pick([*parts, "limits", "limits", "gates"]):
            case "limits":
                limits = ("max_running", "max_failures", "time_limit", "retry_rules")
                groups[at] = replace(old, **{name: getattr(other, name) for name in limits})
            case "gates":
                return replace(job, **self._gates(job))
            case "tasks":
                groups[at] = replace(old, tasks=other.tasks)
            case "group":
                groups[at] = other
            case "count":
                groups[at] = replace(
                    old, count=other.count, items=other.items, constraints=other.constraints
                )
            case "groups" if len(groups) > 1:
                del groups[at]
            case "groups":
                groups.append(replace(other, name="y" if old.name == "x" else "x"))
            case _:
                return self._with_other_field(job)
        return replace(job, groups=groups)

    def _with_other_field(self, job):
        options = [
            {"priority": self._priority()},
            {"queue": self._queue()},
            {"preemptible": not job.preemptible},
            {"constraints": self._some("constraints", 0.7, self._pick(_CONSTRAINTS))},
        ]
        plain = not any(
            g.update or g.disconnect or g.max_running or g.max_failures is not None
            for g in job.groups
        )
        if plain and job.type in ("service", "batch") and self._uses("gangs"):
            options.append({"gang": None if job.gang else Gang()})
        return replace(job, **self._pick(options))

    def _group(self, name, kind, gang, reschedule):
        counted = kind in ("service", "batch")
        watched = not gang and kind in ("service", "system") and self._uses("deployments", 0.8)
        prefers = counted and self._uses("constraints")
        spread = Spread(RACK, targets=self._pick([{}, {"r0": 70}]))
        either = [[_CONSTRAINTS[0]], [_CONSTRAINTS[1], _CONSTRAINTS[3]]]
        is_array = kind == "batch" and not gang and self._uses("arrays")
        count = self._pick([2, 4, 6] if is_array else [1, 1, 2, 2, 3, 4]) if counted else 1
        limited = kind.endswith("batch") and self._uses("time limits", 0.6)
        return Group(
            name,
            tasks=self._tasks(),
            count=count,
            items=[SECRET] * count if kind == "batch" and self._uses("arrays", 0.3) else None,
            max_running=self._pick([None, 1, 2]) if is_array else None,
            max_failures=self._pick([None, 0, 1]) if is_array else None,
            time_limit=self._seconds(15, 40, 100) if limited else None,
            retry_rules=self._rules(0.8) if counted else [],
            ports=self._ports(),
            disk_mb=self._pick([100, 300]),
            sticky=self._chance(0.15),
            constraints=self._some("constraints", 0.3, self._pick(_CONSTRAINTS)),
            affinities=[Affinity(RACK, "=", "r1")] if prefers and self._chance(0.3) else [],
            spreads=[spread] if prefers and self._chance(0.3) else [],
            any_of=either if self._uses("constraints", 0.1) else [],
            tolerations=self._some("constraints", 0.5, Toleration("gpu")),
            reschedule=reschedule,
            update=self._update(kind) if watched else None,
            migrate=Migrate(max_parallel=self._pick([1, 2]), health_check=self._health_check()),
            disconnect=self._disconnect() if not gang and self._uses("disconnects", 0.7) else None,
        )

    def _tasks(self):
        pick = self._pick
        gpus = pick([{}, {"count": 2}, {"share": 300}, {"share": 500}, {"share": 700}])
        main = Task(
            "main",
            driver=pick(["exec", "docker"]),
            env={"PASSWORD": f"{SECRET}-{self._random.randrange(99)}"},
            cpu=pick([250, 500, 500, 1000, 1500]),
            cores=int(self._chance(0.05)),
            memory_mb=pick([128, 256, 512]),
            devices=self._some("devices", 0.5, DeviceRequest("gpu", **gpus)),
        )
        if self._chance(0.85):
            return [main]
        return [main, Task("aide", cpu=pick([100, 600]), lifecycle=pick(list(Lifecycle)))]

    def _ports(self):
        network = self._pick(["default", "default", "default", "lan"])
        static = Port(
            "web",
            static=self._pick(_STATIC_PORTS),
            host_network=network,
            ignore_collision=self._chance(0.1),
        )
        return [*self._some("ports", 0.4, static), *self._some("ports", 0.4, Port("admin"))]

    def _reschedule(self):
        return Reschedule(
            attempts=self._pick([0, 1, 1, 2, 3, "unlimited", "unlimited"]),
            interval=self._seconds(70, 86_400, 86_400),
            delay=self._seconds(1, 8, 15),
            delay_function=self._pick(list(DelayFunction)),
            max_delay=timedelta(seconds=60),
            max_total=self._pick([0, 1, 2]) if self._uses("retry rules", 0.4) else None,
        )

    def _rules(self, rate):
        """No two have a reason in common, since one that the other covers is refused."""
        if not self._uses("retry rules", rate):
            return []
        chosen = []
        for rule in self._random.sample(_RULES, 6):
            if not any(set(rule.reasons) & set(each.reasons) for each in chosen):
                chosen.append(rule)
        return sorted(chosen, key=lambda rule: not rule.reasons)

    def _retry(self):
        return PreemptionRetry(
            enabled=self._pick([None, True, True, False]),
            max_retries=self._pick([None, 0, 1, 1, 2, "unlimited"]),
            delay=self._seconds(None, None, 10),
        )

    def _update(self, kind):
        return Update(
            max_parallel=self._pick([1, 1, 2]),
            canary=self._pick([0, 50] if kind == "system" else [0, 1, 1, 2]),
            auto_promote=self._chance(0.5),
            auto_revert=self._chance(0.5),
            health_check=self._health_check(),
            healthy_deadline=timedelta(seconds=20),
            progress_deadline=self._seconds(0, 40, 100, 100),
        )

    def _disconnect(self):
        if self._chance(0.2):
            return Disconnect(stop_on_client_after=self._seconds(10))
        return Disconnect(
            lost_after=self._seconds(20, 100),
            replace=self._chance(0.7),
            reconcile=self._pick(list(Reconcile)),
        )

    def _health_check(self):
        return self._pick([HealthCheck.RUNNING, HealthCheck.CHECKS])

    def _priority(self):
        return self._pick([20, 45, 50, 50, 70, 90, *[50] * 6 * self._uses("fair shares")])

    def _queue(self):
        if self._uses("fair shares"):
            return self._pick(["a", "b", "default"])
        return self._pick(["a", "a", "b", "default"]) if self._uses("queues") else "default"

    def _seconds(self, *options):
        chosen = self._pick(options)
        return None if chosen is None else timedelta(seconds=chosen)

    def _some(self, feature, rate, item):
        return [item] if self._uses(feature, rate) else []

    def _uses(self, feature, rate=1.0):
        return feature in self._features and self._chance(rate)

    def _chance(self, rate):
        return self._random.random() < rate


def _endings(job):
    """Those that another job may wait for."""
    if job.type == "system" or job.periodic or job.parameterized:
        return ["ended"]
    return ["failed", "ended", *["succeeded"] * 3 * job.type.endswith("batch")]
