"""What a scheduler of one's own is written with."""

from rota.projections.plans import NodeScore, Placement, Plan, Rollout, Stop
from rota.scheduler.builtin import BuiltinScheduler
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.placement.extensions import Candidates, DeviceScores

__all__ = [
    "BuiltinScheduler",
    "Candidates",
    "DeviceScores",
    "NodeScore",
    "Placement",
    "Plan",
    "PlanRequest",
    "Rollout",
    "Scheduler",
    "Stop",
]
