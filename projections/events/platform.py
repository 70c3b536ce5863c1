"""Facts about the store as a whole, and users' annotations."""

from rota.projections.config import Config
from rota.projections.events.base import Event
from rota.projections.receipts import RememberedKey


class ConfigChanged(Event, frozen=True, kw_only=True):
    config: Config


class LeaderElected(Event, frozen=True, kw_only=True):
    """Plans, timers and heartbeat lapses from an older epoch are refused from here on."""

    epoch: int


class Annotated(Event, frozen=True, kw_only=True):
    """A user's key and value on the allocation if one is named, else on the job or the node.

    A value of None removes the key.
    """

    key: str
    value: str | None
    job: str | None = None
    node: str | None = None
    allocation: str | None = None

    def subjects(self) -> tuple[str, ...]:
        named = (("job", self.job), ("node", self.node), ("allocation", self.allocation))
        return tuple(f"{kind}:{name}" for kind, name in named if name is not None)


class KeyRemembered(Event, frozen=True, kw_only=True):
    """The command that this event ends was made under an idempotency key."""

    remembered: RememberedKey


class Retired(Event, frozen=True, kw_only=True):
    """These left the state. Nothing that still counts is among them."""

    allocations: tuple[str, ...] = ()
    evaluations: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
