"""What a run prints and tells beside the log. None of it is an event."""

from rota.projections.model.frozen import Value

KEPT_CHARACTERS = 1_000_000  # the tail of each run's text
PIECE_CHARACTERS = 50_000  # of text in one update, and of each text of a failure
MESSAGE_CHARACTERS = 1_000

TEXT, PROGRESS, FAILURE = "text", "progress", "failure"  # a run's streams


class TaskProgress(Value, frozen=True, omit_defaults=False):
    """How far a run says that it has come, from 0 to 1."""

    fraction: float
    message: str = ""


class TaskFailure(Value, frozen=True, omit_defaults=False):
    """What a driver raised. `error` is the name of its class."""

    error: str
    message: str
    traceback: str


class OutputUpdate(Value, frozen=True, kw_only=True):
    """What an agent sends. Sending one twice is harmless.

    `offset` counts the run's characters before `text`. `revision` rises with each `progress`.
    """

    offset: int = 0
    text: str = ""
    revision: int = 0
    progress: TaskProgress | None = None
    failure: TaskFailure | None = None


class Output(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A run's output past some offset. To read on, pass `offset` as the next `after`.

    A line in `text` marks each stretch that was cut. `allocation` is the run's id.
    """

    allocation: str
    text: str
    offset: int
    progress: TaskProgress | None
    failure: TaskFailure | None
    has_ended: bool


def cut_mark(characters: int) -> str:
    return f"[rota: {characters:,} characters cut]\n"
