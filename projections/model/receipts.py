"""What a command answers, and how that is remembered under an idempotency key."""

from datetime import datetime

from rota.projections.model.frozen import Value


class Receipt(Value, frozen=True, omit_defaults=False):
    """A command's answer, which comes once its effect is durable."""

    position: int
    """The log holds the whole effect at this position."""
    changed: bool
    """False if the command changed nothing."""
    job: str | None = None
    """The id of the job concerned, or of the child that was launched."""
    version: int | None = None
    """That job's version."""


class RememberedKey(Value, frozen=True):
    key: str
    fingerprint: str
    receipt: Receipt
    expires_at: datetime
