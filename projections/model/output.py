"""What a run prints and tells beside the log. None of it is an event."""

from rota.projections.model.frozen import Value

KEPT_CHARACTERS = 1_000_000  # the tail of each run's text
PIECE_CHARACTERS = 50_000  # of text in one update, and of each text of a failure
MESSAGE_CHARACTERS = 1_000

TEXT, PROGRESS, FAILURE = "text", "progress", "failure"  # a run's streams


class TaskProgress(Value, frozen=True, omit_defaults=False):
    """How far a run says that it has come."""

    fraction: float
    """From 0 to 1."""
    message: str = ""
    """Up to 1,000 characters."""


class TaskFailure(Value, frozen=True, omit_defaults=False):
    """What a driver raised. It is kept with the output, where it can be erased."""

    error: str
    """The name of its class."""
    message: str
    """Its text."""
    traceback: str
    """Its traceback, as text."""


class OutputUpdate(Value, frozen=True, kw_only=True):
    """The next of a run's output, as an agent sends it. Sending one twice is harmless."""

    offset: int = 0
    """How many characters the run wrote before `text`."""
    text: str = ""
    """What is new."""
    revision: int = 0
    """It rises with each `progress`."""
    progress: TaskProgress | None = None
    """The newest, if it has changed."""
    failure: TaskFailure | None = None
    """What the run raised."""


class Output(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A run's output past some offset.

    The tasks of an allocation share one output, of which the last million characters are kept. A
    run that prints more than about a million a second also loses stretches on the way. A line such
    as `[rota: 52,000 characters cut]` marks each cut. Exports and forks leave output out.
    """

    allocation: str
    """The run's id."""
    text: str
    """What it wrote."""
    offset: int
    """To read on, pass this as the next `after`."""
    progress: TaskProgress | None
    """The last that it told."""
    failure: TaskFailure | None
    """What it raised."""
    has_ended: bool
    """Whether the run has ended."""


def cut_mark(characters: int) -> str:
    return f"[rota: {characters:,} characters cut]\n"
