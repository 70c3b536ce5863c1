"""The agent, which runs what is placed on one node."""

from typing import TYPE_CHECKING

from rota.eventstore.lazy import lazy_names

if TYPE_CHECKING:
    from rota.agent.agent import Agent
    from rota.agent.drivers import TaskContext, TaskError
    from rota.agent.jobs import Input
    from rota.agent.raw_exec import RawExec
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = ["Agent", "Input", "RawExec", "TaskContext", "TaskError"]
