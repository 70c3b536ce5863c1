"""Commands on settings and annotations, and the idempotency key that any command may carry."""

from rota.projections import events
from rota.projections.errors import ConflictError, InvalidInputError
from rota.projections.model.config import Config
from rota.projections.model.receipts import Receipt, RememberedKey
from rota.scheduler.commands.decide import decide
from rota.scheduler.transaction import Command, Transaction

MAX_NOTES = 256


def configure(tx: Transaction, config: Config) -> None:
    if config != tx.state.config:
        tx.emit(events.ConfigChanged(config=config))


def annotate(
    tx: Transaction,
    key: str,
    value: str | None,
    job: str | None,
    node: str | None,
    allocation: str | None,
) -> str | None:
    if [job, node, allocation].count(None) != 2:
        raise InvalidInputError("annotate exactly one of job=, node= and allocation=")
    if allocation is not None:
        subject = tx.state.allocation(allocation)
        job, node, notes = subject.job, subject.node, subject.annotations
    elif job is not None:
        notes = tx.state.job(job).annotations
    else:
        notes = tx.state.node(str(node)).annotations
    if notes.get(key) != value:
        if key not in notes and len(notes) >= MAX_NOTES:
            raise InvalidInputError(f"one subject takes at most {MAX_NOTES} annotations")
        tx.emit(events.Annotated(key=key, value=value, job=job, node=node, allocation=allocation))
    return job


def decide_once(tx: Transaction, command: Command, key: str, content: bytes) -> Receipt:
    """Decide the command, unless `key` shows that it was decided before."""
    fingerprint = tx.digest(content)
    known = tx.state.keys.get(key)
    if known is not None and tx.now < known.expires_at:
        if known.fingerprint != fingerprint:
            raise ConflictError(f"the key {key!r} was already used for a different call")
        return known.receipt
    first = decide(tx, command)
    receipt = Receipt(tx.state.position + 1, first.changed, first.job, first.version)
    expires_at = tx.now + tx.state.config.remember_keys_for
    tx.emit(events.KeyRemembered(remembered=RememberedKey(key, fingerprint, receipt, expires_at)))
    return receipt
