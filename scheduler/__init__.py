"""What a scheduler of one's own is written with."""

from rota.projections.plans import NodeScore, Placement, Plan, Rollout, Stop
from rota.scheduler.builtin import BuiltinScheduler
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.placement.extensions import Candidates

__all__ = [
    "BuiltinScheduler",
    "Candidates",
    "NodeScore",
    "Placement",
    "Plan",
    "PlanRequest",
    "Rollout",
    "Scheduler",
    "Stop",
]
