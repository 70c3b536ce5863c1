"""An event-sourced cluster scheduler that embeds in an asyncio service.

The names are in six packages. What their `__all__` lists is public, and other modules may change.

| Import from | For |
| --- | --- |
| `rota` | All that a service builds, calls and catches, and the events as `rota.events` |
| `rota.client`, `rota.server` | HTTP |
| `rota.scheduler` | A scheduler of your own |
| `rota.projections` | The types inside a state or an event |
| `rota.eventstore` | The stores, and their contract |

`Job`, `Node`, `Config` and their parts are frozen msgspec structs, so
`msgspec.structs.replace(job, priority=70)` makes a changed copy. Their fields are also the keys of
Rota's own job files. Where an enum is expected, its text does as well, as in `type="batch"`. A
`Duration` is a `timedelta`, seconds, or text such as `"90s"`, and a `Limit` is a number or
`"unlimited"`. An attachment is data that is kept beside the log, where it can be erased. Events and
the state hold only its digest.
"""

from typing import TYPE_CHECKING

from rota.eventstore.lazy import lazy_names

if TYPE_CHECKING:
    from rota import events
    from rota.agent import Agent, Input, RawExec, TaskContext, TaskError
    from rota.audit.findings import Fault, Level, UncheckedPlans, Verification
    from rota.audit.proofs import Proof, ProofCheck, check_proof
    from rota.audit.transfer.export import Transfer
    from rota.engine import Engine, History
    from rota.eventstore import ArchivedError, RotaError, StoreError
    from rota.explain.questions.projection import Projection
    from rota.explain.results import (
        Change,
        Diff,
        Explanation,
        FieldChange,
        Finding,
        Run,
        Span,
        Step,
        Usage,
        UsageRow,
    )
    from rota.functions.app import App
    from rota.functions.calls import Call, CallError, Map
    from rota.functions.context import current
    from rota.functions.function import Function
    from rota.functions.options import CallOptions
    from rota.jobfiles import load_jobs, parse_jobs
    from rota.jobfiles.errors import JobFileError, JobFileWarning
    from rota.projections.errors import (
        ClosedError,
        ConflictError,
        InvalidInputError,
        NotFoundError,
        NotSettledError,
    )
    from rota.projections.model.allocations import (
        Allocation,
        AllocationStatus,
        DesiredStatus,
        Failure,
    )
    from rota.projections.model.config import Algorithm, Config, Preemption, PriorityClass, Queue
    from rota.projections.model.job_state import JobStatus, OutcomeStatus
    from rota.projections.model.jobs import (
        DeviceRequest,
        Group,
        Job,
        JobType,
        Lifecycle,
        Port,
        Task,
    )
    from rota.projections.model.node_state import NodeStatus
    from rota.projections.model.nodes import Device, HostNetwork, Node
    from rota.projections.model.output import Output, OutputUpdate, TaskFailure, TaskProgress
    from rota.projections.model.policies import (
        After,
        Concurrency,
        DelayFunction,
        Disconnect,
        Ending,
        Gang,
        HealthCheck,
        Migrate,
        Parameterized,
        PayloadRule,
        Periodic,
        PreemptionRetry,
        Reconcile,
        Reschedule,
        RetryAction,
        RetryRule,
        Update,
    )
    from rota.projections.model.preferences import (
        Affinity,
        Constraint,
        Operator,
        Spread,
        Taint,
        TaintEffect,
        Toleration,
    )
    from rota.projections.model.reasons import Reason
    from rota.projections.model.receipts import Receipt
    from rota.projections.model.recording import Gap
    from rota.projections.model.state import State
    from rota.projections.reading.archiving import Archived
    from rota.projections.reading.records import Record
    from rota.recorder.anomalies import Anomaly, AnomalyCode
    from rota.scheduler.clock import Clock, ManualClock
    from rota.scheduler.queries.node_work import NodeWork
    from rota.scheduler.queries.outcome import Outcome
    from rota.scheduler.queries.preview import Preview
    from rota.scheduler.queries.results import Result, ResultPage
    from rota.whatif.compare import Estimate, WhatIf
    from rota.whatif.measures import Measures, QueueMeasures
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "Affinity",
    "After",
    "Agent",
    "Algorithm",
    "Allocation",
    "AllocationStatus",
    "Anomaly",
    "AnomalyCode",
    "App",
    "Archived",
    "ArchivedError",
    "Call",
    "CallError",
    "CallOptions",
    "Change",
    "Clock",
    "ClosedError",
    "Concurrency",
    "Config",
    "ConflictError",
    "Constraint",
    "DelayFunction",
    "DesiredStatus",
    "Device",
    "DeviceRequest",
    "Diff",
    "Disconnect",
    "Ending",
    "Engine",
    "Estimate",
    "Explanation",
    "Failure",
    "Fault",
    "FieldChange",
    "Finding",
    "Function",
    "Gang",
    "Gap",
    "Group",
    "HealthCheck",
    "History",
    "HostNetwork",
    "Input",
    "InvalidInputError",
    "Job",
    "JobFileError",
    "JobFileWarning",
    "JobStatus",
    "JobType",
    "Level",
    "Lifecycle",
    "ManualClock",
    "Map",
    "Measures",
    "Migrate",
    "Node",
    "NodeStatus",
    "NodeWork",
    "NotFoundError",
    "NotSettledError",
    "Operator",
    "Outcome",
    "OutcomeStatus",
    "Output",
    "OutputUpdate",
    "Parameterized",
    "PayloadRule",
    "Periodic",
    "Port",
    "Preemption",
    "PreemptionRetry",
    "Preview",
    "PriorityClass",
    "Projection",
    "Proof",
    "ProofCheck",
    "Queue",
    "QueueMeasures",
    "RawExec",
    "Reason",
    "Receipt",
    "Reconcile",
    "Record",
    "Reschedule",
    "Result",
    "ResultPage",
    "RetryAction",
    "RetryRule",
    "RotaError",
    "Run",
    "Span",
    "Spread",
    "State",
    "Step",
    "StoreError",
    "Taint",
    "TaintEffect",
    "Task",
    "TaskContext",
    "TaskError",
    "TaskFailure",
    "TaskProgress",
    "Toleration",
    "Transfer",
    "UncheckedPlans",
    "Update",
    "Usage",
    "UsageRow",
    "Verification",
    "WhatIf",
    "check_proof",
    "current",
    "events",
    "load_jobs",
    "parse_jobs",
]
