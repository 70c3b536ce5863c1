"""What a command answers, and how that is remembered under an idempotency key."""

from datetime import datetime

from rota.projections.model.frozen import Value


class Receipt(Value, frozen=True, omit_defaults=False):
    """The log holds the command's whole effect at `position`. A no-op has `changed` False."""

    position: int
    changed: bool
    job: str | None = None
    version: int | None = None


class RememberedKey(Value, frozen=True):
    key: str
    fingerprint: str
    receipt: Receipt
    expires_at: datetime
