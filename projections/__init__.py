"""What the state and the events are made of. `rota` itself has what a user builds and calls."""

from typing import TYPE_CHECKING

from rota.eventstore.lazy import lazy_names

if TYPE_CHECKING:
    from rota.projections.model.allocations import (
        Attempt,
        FinishedRun,
        RuleUse,
        Slot,
        Tracker,
        TrackerAnnotation,
    )
    from rota.projections.model.deployments import (
        Deployment,
        DeploymentReason,
        DeploymentStatus,
        GroupProgress,
    )
    from rota.projections.model.evaluations import (
        Evaluation,
        EvaluationStatus,
        Rejection,
        Shortfall,
    )
    from rota.projections.model.job_state import Dependency, GivenUp, JobState, JobVersion
    from rota.projections.model.node_state import Drain, NodeState, PortHold
    from rota.projections.model.plans import Refusal
    from rota.projections.model.policies import MatchedRule, RuleSource
    from rota.projections.model.reasons import Check, Misfit, Trigger
    from rota.projections.model.resources import Claim, DeviceGrant, PortBinding
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "Attempt",
    "Check",
    "Claim",
    "Dependency",
    "Deployment",
    "DeploymentReason",
    "DeploymentStatus",
    "DeviceGrant",
    "Drain",
    "Evaluation",
    "EvaluationStatus",
    "FinishedRun",
    "GivenUp",
    "GroupProgress",
    "JobState",
    "JobVersion",
    "MatchedRule",
    "Misfit",
    "NodeState",
    "PortBinding",
    "PortHold",
    "Refusal",
    "Rejection",
    "RuleSource",
    "RuleUse",
    "Shortfall",
    "Slot",
    "Tracker",
    "TrackerAnnotation",
    "Trigger",
]
