"""What is different in a replay."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct, json
from msgspec.structs import replace

from rota.projections import events
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.model.config import Config
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.projections.model.state import State
from rota.scheduler.contract import Scheduler
from rota.scheduler.validation.specs import validate_config, validate_job, validate_node
from rota.whatif.calls import Call
from rota.whatif.recording import Recording

Schedulers = Scheduler | Mapping[str, Scheduler] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Variation:
    config: Config | Callable[[Config], Config] | None = None
    jobs: Callable[[Job], Job] | None = None
    add_nodes: Sequence[Node] = ()
    remove_nodes: Collection[str] = ()
    schedulers: Schedulers = None

    def check(self, state: State, recording: Recording) -> None:
        """Refuse what makes no sense before any time is spent on a replay."""
        calls = [call.event for call in recording.calls]
        known = {*state.nodes, *(e.node for e in calls if isinstance(e, events.NodeRegistered))}
        for name in self.remove_nodes:
            if name not in known:
                raise NotFoundError(f"there is no node {name!r} to remove in that part of the log")
        for node in self.add_nodes:
            if validate_node(node).name in known:
                raise InvalidInputError(f"there is a node {node.name!r} already")
            known.add(node.name)
        self._configured(state.config)

    def describe(self, state: State, recording: Recording) -> Iterator[str]:
        """One phrase for each thing that it really changes."""
        calls = [call.event for call in recording.calls]
        configs = [state.config, *(e.config for e in calls if isinstance(e, events.ConfigChanged))]
        for config in configs:
            yield from _differences("", config, self._configured(config))
        submissions = (each for call in recording.calls for each in call.submissions)
        if changed := {each.job for each in submissions if self._changed(each) != each}:
            yield f"jobs changed: {len(changed)}"
        if self.add_nodes:
            yield f"nodes added: {len(self.add_nodes)}"
        if self.remove_nodes:
            yield f"nodes removed: {', '.join(sorted(self.remove_nodes))}"

    def not_reached(self, state: State) -> tuple[str, ...]:
        """The jobs under way at the fork that `jobs` would change.

        Only a new version could change them, and that would run finished batch work again.
        """
        if self.jobs is None:
            return ()
        specs = (job.spec for job in state.jobs.values() if not (job.stopped or job.outcome))
        return tuple(sorted(spec.id for spec in specs if self.jobs(spec) != spec))

    def opening(self, state: State) -> list[events.Event]:
        """The calls that make the change, each as the event that would record it."""
        return [
            events.ConfigChanged(config=self._configured(state.config)),
            *(_registered(validate_node(node)) for node in self.add_nodes),
            *(events.NodeRemoved(n) for n in sorted(set(self.remove_nodes)) if n in state.nodes),
        ]

    def adapt(self, call: Call) -> Call | None:
        """A recorded call as it is made under this change, if it is."""
        match event := call.event:
            case events.NodeEvent() if event.node in self.remove_nodes:
                return None
            case events.NodeRegistered():
                return replace(call, event=_registered(event.spec))
            case events.ConfigChanged():
                config = self._configured(event.config)
                return replace(call, event=events.ConfigChanged(config=config))
        return replace(call, submissions=tuple(map(self._changed, call.submissions)))

    def _changed(self, event: events.JobSubmitted) -> events.JobSubmitted:
        if self.jobs is None:
            return event
        if (spec := validate_job(self.jobs(event.spec))).id != event.job:
            raise InvalidInputError(f"the change must keep the id of job {event.job!r}")
        return replace(event, spec=spec)

    def _configured(self, config: Config) -> Config:
        if self.config is None:
            return config
        return validate_config(self.config(config) if callable(self.config) else self.config)


def _differences(path: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, Struct) and isinstance(new, Struct):
        for field in old.__struct_fields__:
            yield from _differences(f"{path}.{field}", getattr(old, field), getattr(new, field))
    elif old != new:
        yield f"{path.lstrip('.')}={json.encode(new).decode()}"


def _registered(node: Node) -> events.NodeRegistered:
    """No node sends heartbeats in a replay. Their lapses are in the record."""
    return events.NodeRegistered(node.name, spec=replace(node, heartbeat_ttl=None))
