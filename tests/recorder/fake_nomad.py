"""A stand-in for Nomad's state and stream. It schedules nothing: a test makes each write."""

import hashlib
import json
import uuid
from copy import deepcopy
from datetime import UTC, datetime

SECOND = 10**9
START = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp()) * SECOND
TOPICS = ("Node", "Job", "Deployment", "Evaluation", "Allocation")
RESCHEDULED = "alloc was rescheduled because it failed"
NO_CPU = {
    "NodesInPool": 3,
    "NodesEvaluated": 3,
    "NodesFiltered": 1,
    "NodesExhausted": 2,
    "ConstraintFiltered": {"${meta.rack} = r1": 1},
    "DimensionExhausted": {"cpu": 1, "network: reserved port collision http=80": 1},
}


def stamp(nanoseconds):
    return datetime.fromtimestamp(nanoseconds / SECOND, UTC).isoformat()


class FakeNomad:
    """Each write takes a second, and makes a frame. Objects are changed in place."""

    def __init__(self, start=START):
        self.index, self.now = 8, start
        self.tables = {topic: {} for topic in TOPICS}
        self.table_indexes = dict.fromkeys(TOPICS, 1)
        self.versions = {}  # of each allocation, the job that it runs
        self.frames = []
        self._ids = 0

    def stream(self, frames=None):
        return b"".join(json.dumps(each).encode() + b"\n" for each in frames or self.frames)

    def write(self, *objects, type="PlanResult", deleted=False):
        self.index, self.now, events = self.index + 2, self.now + SECOND, []
        for each in objects:
            topic = each["topic"]
            each.setdefault("CreateIndex", self.index)
            self.table_indexes[topic] = self.index
            if deleted:
                del self.tables[topic][each.get("Namespace"), each["ID"]]
            else:
                each["ModifyIndex"] = self.index
                self.tables[topic][each.get("Namespace"), each["ID"]] = each
            if topic not in ("Job", "Node"):
                each.setdefault("CreateTime", self.now)
                each["ModifyTime"] = self.now
            payload = {topic: public(each), **({"Deleted": True} if deleted else {})}
            head = {"Topic": topic, "Type": type, "Key": each["ID"], "Index": self.index}
            events.append(head | {"Namespace": each.get("Namespace", ""), "Payload": payload})
        self.frames.append({"Index": self.index, "Events": events})
        return objects[0]

    def collect(self, *objects):
        """As Nomad does it: with no frame."""
        self.index += 1
        for each in objects:
            del self.tables[each["topic"]][each.get("Namespace"), each["ID"]]
            self.table_indexes[each["topic"]] = self.index

    def change(self, target, type="PlanResult", **fields):
        target.update(fields)
        return self.write(target, type=type)

    def node(self, name, *, cpu=4000, **fields):
        node = {
            **self._new("Node"),
            "Name": name,
            "Status": "ready",
            "StatusUpdatedAt": self.now // SECOND + 1,
            "SchedulingEligibility": "eligible",
            "Datacenter": "dc1",
            "Drivers": {"docker": {"Detected": True, "Healthy": True}},
            "NodeResources": {
                "Cpu": {"CpuShares": cpu},
                "Memory": {"MemoryMB": 8192},
                "Disk": {"DiskMB": 100_000},
            },
        }
        return self.write(node | fields, type="NodeRegistration")

    def job(self, id, *, count=1, cpu=500, type="service", group=(), task=(), **fields):
        """A new job, or its next version."""
        fields = {"Namespace": "default", **fields}
        old = self.tables["Job"].get((fields["Namespace"], id), {})
        resources = {"CPU": cpu, "MemoryMB": 256}
        main = {"Name": "main", "Driver": "docker", "Resources": resources, **dict(task)}
        job = {
            "Status": "running",
            **old,
            "topic": "Job",
            "ID": id,
            "Name": id,
            "Type": type,
            "Stop": False,
            "Version": old.get("Version", -1) + 1,
            "SubmitTime": self.now + SECOND,
            "TaskGroups": [{"Name": "app", "Count": count, "Tasks": [main], **dict(group)}],
        }
        return self.write(job | fields, type="JobRegistered")

    def evaluation(self, job, trigger="job-register", status="pending", **fields):
        own = {**self._new("Evaluation", job), "TriggeredBy": trigger, "Status": status}
        return self.write(own | fields, type="EvaluationUpdated")

    def deployment(self, job, **rollout):
        groups = {"app": {"DesiredTotal": job["TaskGroups"][0]["Count"], **rollout}}
        own = {"JobVersion": job["Version"], "Status": "running", "TaskGroups": groups}
        return self.write(self._new("Deployment", job) | own)

    def allocation(self, job, node, index=0, *, port=None, **fields):
        """One that is not yet written."""
        size = job["TaskGroups"][0]["Tasks"][0]["Resources"]
        ports = [{"Label": "http", "Value": port, "HostIP": "10.0.0.1"}] if port else None
        task = {"Cpu": {"CpuShares": size["CPU"]}, "Memory": {"MemoryMB": size["MemoryMB"]}}
        own = {
            **self._new("Allocation", job),
            "Name": f"{job['ID']}.app[{index}]",
            "TaskGroup": "app",
            "NodeID": node["ID"],
            "NodeName": node["Name"],
            "EvalID": self._new("Evaluation")["ID"],
            "DesiredStatus": "run",
            "ClientStatus": "pending",
            "AllocatedResources": {"Tasks": {"main": task}, "Shared": {"Ports": ports}},
        }
        self.versions[own["ID"]] = public(job)
        return own | fields

    def run(self, job, node, index=0, **fields):
        return self.report(self.write(self.allocation(job, node, index, **fields)), "running")

    def report(self, allocation, status, **fields):
        return self.change(allocation, "AllocationUpdated", ClientStatus=status, **fields)

    def fail(self, allocation, message="Exit Code: 137"):
        events = [
            {"Type": "Started", "Time": allocation["CreateTime"] + 1},
            {"Type": "Terminated", "Time": self.now, "ExitCode": 137, "DisplayMessage": message},
            {"Type": "Not Restarting", "Time": self.now + 1, "FailsTask": True},
        ]
        times = {"StartedAt": stamp(events[0]["Time"]), "FinishedAt": stamp(self.now + SECOND)}
        states = {"main": {"State": "dead", "Failed": True, "Events": events, **times}}
        return self.report(allocation, "failed", TaskStates=states)

    def delay(self, job, failed, seconds=5):
        """Set the follow-up that is to replace it."""
        until = stamp(self.now + seconds * SECOND)
        follow_up = self.evaluation(job, "alloc-reschedule", WaitUntil=until)
        self.change(failed, FollowupEvalID=follow_up["ID"])
        return follow_up

    def reschedule(self, job, old, node):
        attempt = {"RescheduleTime": self.now, "PrevAllocID": old["ID"], "Delay": 5 * SECOND}
        earlier = old.get("RescheduleTracker", {}).get("Events", [])
        tracker = {"Events": [*earlier, attempt | {"PrevNodeID": old["NodeID"]}]}
        new = self.allocation(job, node, PreviousAllocation=old["ID"], RescheduleTracker=tracker)
        old.update(DesiredStatus="stop", DesiredDescription=RESCHEDULED, NextAllocation=new["ID"])
        return self.write(new, old)

    def purge(self, job):
        own = [a for a in self.tables["Allocation"].values() if a["JobID"] == job["ID"]]
        self.collect(*own)
        self.write(job, type="JobDeregistered", deleted=True)

    def listed(self):
        """In the form that `recorded` gives a state."""
        jobs, allocations, nodes = (self.tables[t].values() for t in ("Job", "Allocation", "Node"))
        return {
            "jobs": {_id_of(job): (job["Status"], job["Version"]) for job in jobs},
            "nodes": {node["Name"]: node["Status"] for node in nodes},
            "allocations": {
                each["ID"]: (
                    each["DesiredStatus"],
                    each["ClientStatus"],
                    self.versions[each["ID"]]["Version"],
                    each.get("PreviousAllocation"),
                    each.get("NextAllocation"),
                )
                for each in allocations
            },
        }

    def _new(self, topic, job=None):
        self._ids += 1
        id = uuid.UUID(bytes=hashlib.sha256(b"%d" % self._ids).digest()[:16])
        own = {"JobID": job["ID"], "Namespace": job["Namespace"]} if job else {}
        return {"topic": topic, "ID": str(id), **own}


def public(stored):
    return deepcopy({key: value for key, value in stored.items() if key != "topic"})


def recorded(state):
    return {
        "jobs": {job.id: (job.status, job.version) for job in state.jobs.values()},
        "nodes": {node.name: node.status for node in state.nodes.values()},
        "allocations": {
            each.id: (each.desired, each.status, each.version, each.replaces, each.replaced_by)
            for each in state.allocations()
        },
    }


def _id_of(job):
    return job["ID"] if job["Namespace"] == "default" else f"{job['Namespace']}/{job['ID']}"
