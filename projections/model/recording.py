"""What a store that records a Nomad cluster knows beside its jobs, nodes and allocations."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from rota.projections.model.evaluations import Rejection
from rota.projections.model.frozen import Value
from rota.projections.model.plans import NodeScore

ACTOR = "@nomad"  # of every event in a recording
SHORT_ID = 8  # the characters that Nomad's own commands show of an id
NODE_ID = "unique.nomad.id"  # the attribute in which a node keeps its id


class Recording(Value, frozen=True, kw_only=True):
    """How far the log has followed Nomad's Raft `index`.

    The stream goes on from `cursor`, the index of its last frame. Frames can share an index, so
    `frames` has the digests of those that were seen at it. Until the index `unsure_until`, the
    state is being pieced together from Nomad's lists, and may be one that never was.
    """

    namespace: str
    index: int = 0
    cursor: int = 0
    frames: tuple[str, ...] = ()
    unsure_until: int | None = None


class Sighting(Value, frozen=True):
    """When one of Nomad's objects was last seen, and what of it the state has no place for.

    `key` is like `job:web`. `created` and `index` are its first and its latest Raft index.
    """

    key: str
    created: int
    index: int
    name: str = ""  # what a node is called here
    version: int = 0  # the job version of a deployment
    evaluation: str = ""  # the short id of the one that placed or last updated an allocation
    task_time: int = 0  # of an allocation's last task event, in nanoseconds


class GapCause(StrEnum):
    """Why the recorder missed a stretch."""

    BUFFER = "buffer"
    """Nomad no longer had the frames when the recorder came back."""
    NOT_STREAMED = "not_streamed"
    """The stream left some changes out, as it does for a new namespace."""
    UNREADABLE = "unreadable"
    """A line of the stream could not be read."""
    NOT_SAVED = "not_saved"
    """The saved stream begins after the store's last frame."""


class Gap(Struct, frozen=True):
    """A stretch that the recorder of a Nomad cluster missed."""

    position: int
    """That of the event which tells of it."""
    cause: GapCause
    """Why it was missed."""
    after_index: int
    """It starts past this Raft index."""
    until_index: int
    """It ends with this one."""
    since: datetime | None
    """About when it began."""
    until: datetime | None
    """About when it ended."""
    sentence: str
    """The same, for people."""


class Search(Value, frozen=True, kw_only=True):
    """Nomad's account of one search for a node. If it found none, there is no `allocation`."""

    group: str
    allocation: str | None = None
    in_pool: int = 0
    evaluated: int = 0
    filtered: int = 0
    exhausted: int = 0
    rejections: tuple[Rejection, ...] = ()
    scores: tuple[NodeScore, ...] = ()


class TaskEvent(Value, frozen=True, kw_only=True):
    """A line of what `nomad alloc status` shows for a task."""

    task: str
    kind: str
    time: datetime
    message: str = ""
    exit_code: int = 0
