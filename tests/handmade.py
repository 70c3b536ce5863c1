"""Logs that are written by hand, for testing one rule on exactly the state that it is about."""

from datetime import UTC, datetime, timedelta

from msgspec import json
from msgspec.structs import replace

from rota import Job, Node, events
from rota.projections import Claim, Slot, Trigger
from rota.projections.fold import fold
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.scheduler import Rollout
from rota.scheduler.transaction import Transaction

START = datetime(2025, 1, 1, tzinfo=UTC)


def at(second):
    return START + timedelta(seconds=second)


def assert_has(value, **expected):
    assert {name: getattr(value, name) for name in expected} == expected


def only(kind, happened):
    return [event for event in happened if isinstance(event, kind)]


def regrouped(job, **changes):
    """The job with these changes to each of its groups."""
    return replace(job, groups=[replace(group, **changes) for group in job.groups])


def with_side_group(job):
    return replace(job, groups=[*job.groups, replace(job.groups[0], name="side")])


class Log:
    """Folds whatever it is given, checks nothing, and sets off no reaction."""

    def __init__(self, *nodes, config=None):
        self.state, self.now = State(), START
        if config is not None:
            self.add(events.ConfigChanged(config=config))
        for node in nodes:
            self.register(Node(node) if isinstance(node, str) else node)

    def __getitem__(self, id):
        return self.state.allocation(id)

    def add(self, *happened):
        for event in happened:
            self.state = fold(self.state, event, self.now)
        return self.state.position

    def decide(self, command, *arguments):
        """Run a command or a reaction, and return its events. `causes` then has theirs."""
        tx = Transaction(self.state, self.now)
        command(tx, *arguments)
        self.state, self.causes = tx.state, tx.causes
        return tx.events

    def register(self, node):
        return self.add(events.NodeRegistered(node.name, spec=node))

    def submit(self, spec, **fields):
        return self.add(self.submission(spec, **fields))

    def submission(self, spec, **fields):
        spec = json.decode(json.encode(spec), type=Job)  # as in a log, "batch" becomes an enum
        old = self.state.jobs.get(spec.id)
        version, life = (old.version + 1, old.life) if old else (0, self.state.position + 1)
        fields = {"version": version, "life": life, **fields}
        return events.JobSubmitted(spec.id, spec=spec, **fields)

    def evaluate(self, job, **fields):
        id = f"e{self.state.position + 1}"
        self.add(events.EvaluationCreated(job, id, trigger=Trigger.REQUESTED, **fields))
        return id

    def deploy(self, job, *rollouts):
        id, version = f"d{self.state.position + 1}", self.state.job(job).version
        rollouts = rollouts or (Rollout("main", self.state.job(job).spec.groups[0].count),)
        self.add(events.DeploymentStarted(job, id, version=version, rollouts=rollouts))
        return id

    def placement(self, job, node="n1", index=0, *, group="main", claim=None, **fields):
        """The event for it, with a claim of the size that its group asks for."""
        known = self.state.job(job)
        if claim is None:
            wanted = known.spec.group(group)
            claim = Claim(wanted.tasks[0].cpu, wanted.tasks[0].memory_mb, wanted.disk_mb)
        fields = {"version": known.version, "claim": claim, **fields}
        id = f"a{self.state.position + 1}"
        return events.AllocationPlaced(job, node, id, group=group, index=index, **fields)

    def place(self, job, node="n1", index=0, **fields):
        self.add(placed := self.placement(job, node, index, **fields))
        return placed.allocation

    def run(self, spec, node="n1", **fields):
        """Submit a job and place its first allocation."""
        self.submit(spec)
        return self.place(spec.id, node, **fields)

    def about(self, id, kind, **fields):
        return kind(self[id].job, self[id].node, id, **fields)

    def tell(self, id, kind, **fields):
        return self.add(self.about(id, kind, **fields))

    def stop(self, id, slot=Slot.RELEASED):
        return self.tell(id, events.AllocationStopped, reason=Reason.REQUESTED, slot=slot)

    def complete(self, id):
        return self.tell(id, events.AllocationCompleted, reason="completed")

    def fail(self, id, verdict=None, *, due=0):
        """With a verdict of `retry`, its replacement is due at that second, after a delay of 30."""
        position = self.tell(id, events.AllocationFailed, reason="task_failed")
        if verdict is not None:
            retry = {"delay": timedelta(seconds=30), "due_at": at(due)} if verdict.retries else {}
            self.tell(id, events.RescheduleDecided, verdict=verdict, used=0, limit=1, **retry)
        return position

    def disconnect(self, id):
        self.tell(id, events.AllocationStarted)
        return self.tell(id, events.AllocationDisconnected, lost_at=at(3600))
