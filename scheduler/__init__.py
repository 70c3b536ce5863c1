"""What a scheduler of one's own is written with."""

from typing import TYPE_CHECKING

from rota.eventstore.lazy import lazy_names

if TYPE_CHECKING:
    from rota.projections.model.plans import Hold, NodeScore, Placement, Plan, Rollout, Stop
    from rota.scheduler.builtin.extensions import Candidates, DeviceScores
    from rota.scheduler.builtin.scheduler import BuiltinScheduler
    from rota.scheduler.contract import PlanRequest, Scheduler
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "BuiltinScheduler",
    "Candidates",
    "DeviceScores",
    "Hold",
    "NodeScore",
    "Placement",
    "Plan",
    "PlanRequest",
    "Rollout",
    "Scheduler",
    "Stop",
]
