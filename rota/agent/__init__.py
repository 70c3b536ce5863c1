"""The agent, which runs what is placed on one node."""

from rota.agent.agent import Agent
from rota.agent.drivers import TaskContext, TaskError
from rota.agent.jobs import Input
from rota.agent.raw_exec import RawExec

__all__ = ["Agent", "Input", "RawExec", "TaskContext", "TaskError"]
