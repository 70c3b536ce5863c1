"""What a seed stands for: a cluster, what its users do, and what goes wrong. It is plain data."""

from dataclasses import dataclass, field
from datetime import timedelta
from random import Random

from msgspec.structs import replace

from rota import Config
from tests.simulation.specs import FEATURES, SECRET, Specs

FAULTS = {  # and the share of seeds that has each
    "ambiguous writes": 0.4,
    "broken schedulers": 0.2,
    "clock jumps": 0.3,
    "crashing tasks": 0.5,
    "failed writes": 0.4,
    "flapping nodes": 0.6,
    "late reports": 0.6,
    "reckless plans": 0.15,
    "restarts": 0.5,
    "slow schedulers": 0.5,
    "slow store": 0.4,
    "two engines": 0.3,
}
SPARE_THE_ENGINE = {"crashing tasks", "flapping nodes", "late reports"}  # so it answers at once
_STEPS = 30


@dataclass(frozen=True)
class Step:
    """After `pause` seconds, call `verb`: a method of `Mishaps`, or else of the engine."""

    pause: float
    verb: str
    arguments: tuple = ()
    options: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Script:
    seed: int
    config: Config
    faults: frozenset[str]
    steps: tuple[Step, ...]


def script_of(seed, *, cuts=False):
    """With `cuts`, the log is also archived at random points, and attachments expire."""
    random = Random(seed)
    features = {name for name in FEATURES if random.random() < 0.55}
    faults = frozenset(name for name, share in FAULTS.items() if random.random() < share)
    if random.random() < 0.2:
        faults &= SPARE_THE_ENGINE
    author = _Author(random, features, faults)
    if not cuts:
        return Script(seed, author.config, faults, tuple(author.steps()))
    steps = list(author.steps())
    for _ in range(6):
        cut = Step(0, "cut", (random.choice([0, 0, 3, 30]), random.choice([None, 0.5, 3])))
        steps.insert(random.randrange(len(steps) + 1), cut)
    config = replace(author.config, keep_attachments_for=random.choice([0, 20]))
    return Script(seed, config, faults | {"cuts"}, tuple(steps))


def usual_script(seed):
    """The one that a long run plays: every third seed cuts the log."""
    return script_of(seed, cuts=seed % 3 == 2)


class _Author:
    """Each method returns the verb, the arguments and perhaps the options of one step."""

    def __init__(self, random, features, faults):
        self._random, self._pick = random, random.choice
        self._specs, self._active = Specs(random, features), features | faults
        self._nodes, self._jobs = {}, {}
        self._crowd = self._pick([1, 2, 3, 3])  # with few jobs, each meets many mishaps
        self.config = self._specs.config()

    def steps(self):
        opening = [self._add_node] * self._random.randint(2, 4) + [self._add_job] * self._crowd
        for make in opening:
            yield Step(0.1, *make())
        table = [each for each in self._table() if each[2] is None or each[2] in self._active]
        makers, weights, _ = zip(*table, strict=True)
        for make in self._random.choices(makers, weights, k=_STEPS):
            pause = self._pick([0, 0, 0.3, 2, 5, 10, 25])
            self._specs.now += timedelta(seconds=pause)
            yield Step(pause, *make())

    def _table(self):
        """What can happen, how often, and the feature or fault that it needs."""
        return [
            (self._add_job, 4 if self._crowd > 2 else 0.5, None),
            (self._add_jobs, 1.5, "dependencies"),
            (self._add_job, 1, "keys"),
            (self._add_crowd, 4, "fair shares"),
            (self._add_crowd, 6, "patience"),
            (self._change_job, 1, None),
            (self._retry, 5, "retries"),
            (self._change_job, 6, "updates"),
            (self._scale, 2, "updates"),
            (self._revert, 1, "updates"),
            (self._change_job, 3, "deployments"),
            (lambda: ("promote_any", (self._number(),)), 3, "deployments"),
            (self._command_job, 2, None),
            (self._launch, 2, "launches"),
            (self._end_allocation, 8, None),
            (self._add_node, 0.7, None),
            (self._change_node, 1.5, None),
            (self._change_node, 1.5, "ports"),
            (self._drain, 3, "drains"),
            (self._configure, 1, None),
            (self._silence, 3, "flapping nodes"),
            (self._silence, 3, "disconnects"),
            (self._upset_engine, 3, "restarts"),
            (self._upset_store, 1.5, "two engines"),
            (self._upset_store, 1, "failed writes"),
            (self._jump, 2, "clock jumps"),
        ]

    def _add_node(self):
        name = f"n{len(self._nodes)}"
        self._nodes[name] = self._specs.node(name)
        return "register_node", (self._nodes[name],)

    def _change_node(self):
        name = self._node()
        other = self._specs.node(name)
        reserving = replace(self._nodes[name], reserved_ports=self._pick([[], [80], [443, 20000]]))
        return self._pick(
            [
                ("register_node", (other,)),
                ("register_node", (reserving,)),
                ("register_node", (self._nodes[name],)),
                ("set_eligible", (name, self._pick([True, True, False]))),
                ("remove_node", (name,)),
            ]
        )

    def _drain(self):
        deadline = self._pick([None, *(timedelta(seconds=each) for each in (0, 20, 100))])
        options = {"deadline": deadline, "ignore_system_jobs": self._random.random() < 0.3}
        drain = ("drain", (self._node(),), options)
        undo = [("cancel_drain", (self._node(),)), ("set_eligible", (self._node(), True))]
        return self._pick([drain, drain, drain, *undo])

    def _add_job(self):
        job = self._specs.job(f"j{len(self._jobs)}")
        self._jobs[job.id] = job
        return "submit", (job,)

    def _add_crowd(self):
        job = self._specs.crowd(f"j{len(self._jobs)}")
        self._jobs[job.id] = job
        return "submit", (job,)

    def _add_jobs(self):
        return "submit_all", ([self._add_job()[1][0] for _ in range(2)][::-1],)

    def _retry(self):
        job = self._job()
        if self._random.random() < 0.4:
            return "retry_any", (self._number(),)
        if self._random.random() < 0.5:
            return "retry", (job.id,)
        mended = self._jobs[job.id] = self._specs.changed(job)
        return "retry", (job.id, mended)

    def _change_job(self):
        job = self._specs.changed(self._job())
        self._jobs[job.id] = job
        return "submit", (job,)

    def _scale(self):
        job = self._job()
        return "scale", (job.id, self._pick(job.groups).name, self._random.randrange(5))

    def _revert(self):
        return "revert", (self._job().id, self._random.randrange(3))

    def _command_job(self):
        job = self._job()
        return self._pick(
            [
                ("stop_job", (job.id,)),
                ("stop_job", (job.id,)),
                ("submit", (job,)),
                ("evaluate", (job.id,), {"force_reschedule": self._pick([True, False])}),
                ("annotate", ("owner", "ops"), {"job": job.id}),
                ("redact", (job.id,)),
            ]
        )

    def _launch(self):
        periodic = [job for job in self._jobs.values() if job.periodic]
        if periodic and self._random.random() < 0.5:
            return "launch", (self._pick(periodic).id,)
        callable_jobs = [job for job in self._jobs.values() if job.parameterized]
        return "dispatch", (self._pick(callable_jobs or [self._job()]).id,), {"payload": SECRET}

    def _configure(self):
        config = replace(self._specs.config(), paused=self._random.random() < 0.2)
        return "configure", (config,)

    def _end_allocation(self):
        how = self._pick(["fail"] * 5 + ["finish", "finish", "shut down", "stop"])
        return "end_any", (self._number(), how)

    def _silence(self):
        return "silence", (self._node(), self._pick([1, 10, 30, 90, 90, 150, None]))

    def _upset_engine(self):
        return self._pick(
            [
                ("kill", (self._number(), self._random.randrange(6))),
                ("kill", (self._number(), self._random.randrange(6))),
                ("restart", (self._number(),)),
                ("snapshot", (self._random.random() < 0.3,)),
            ]
        )

    def _upset_store(self):
        return self._pick(["stall", "outage"]), (self._number(), self._pick([2, 15, 45]))

    def _jump(self):
        return "jump", (self._number(), self._pick([-300, -20, 15, 120, 7200]))

    def _job(self):
        return self._pick(list(self._jobs.values()))

    def _node(self):
        return self._pick(list(self._nodes))

    def _number(self):
        """It picks among whatever exists when the step is taken."""
        return self._random.randrange(1000)
