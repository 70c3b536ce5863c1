"""The idempotency key that any command may carry, and the fingerprint that it is tied to."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rota.projections import events
from rota.projections.errors import ConflictError
from rota.projections.model.receipts import Receipt, RememberedKey
from rota.scheduler.commands.command import UserCommand
from rota.scheduler.commands.decide import decide
from rota.scheduler.commands.jobs import Submit
from rota.scheduler.commands.nodes import RegisterNode
from rota.scheduler.transaction import Command, Transaction

_encode = msgspec.json.Encoder(order="deterministic").encode

# How many fields each command had in the first release, which wrote them by position, at their
# default too. Stores remember fingerprints, so this never changes.
_BY_POSITION = {
    **dict.fromkeys(("register_node", "mark_down", "cancel_drain", "remove_node"), 1),
    **dict.fromkeys(("redact", "report", "stop_allocation", "configure"), 1),
    **dict.fromkeys(("submit", "stop_job", "evaluate", "promote", "set_eligible"), 2),
    **dict.fromkeys(("revert", "dispatch", "drain"), 3),
    "scale": 4,
    "annotate": 5,
}


class Call(Struct, frozen=True):
    """A checked command on its way to the log. `decision` is what its `informed` gave.

    `confirm` raises if the caller's rights may have changed since they were checked.
    """

    command: UserCommand
    decision: Command
    key: str | None
    confirm: Callable[[], None] | None = None

    def decide(self, tx: Transaction) -> Receipt:
        """Decide the command, unless the key shows that it was decided before."""
        if self.confirm is not None:
            self.confirm()
        if (key := self.key) is None:
            return decide(tx, self.decision)
        if isinstance(command := self.command, RegisterNode):  # a server's note, not the caller's
            command = replace(command, node=replace(command.node, agent_release=None))
        fingerprint = tx.digest(canonical(command))
        known = tx.state.keys.get(key)
        if known is not None and tx.now < known.expires_at:
            if known.fingerprint not in (fingerprint, tx.digest(_spelt_out(command))):
                raise ConflictError(f"the key {key!r} was already used for a different call")
            return known.receipt
        first = decide(tx, self.decision)
        receipt = Receipt(tx.state.position + 1, first.changed, first.job, first.version)
        expires_at = tx.now + tx.state.config.remember_keys_for
        remembered = RememberedKey(key, fingerprint, receipt, expires_at)
        tx.emit(events.KeyRemembered(remembered=remembered))
        return receipt


def canonical(command: UserCommand) -> bytes:
    """`[NAME, *BY_POSITION, OTHERS]`. The others go by name, and only if they are set.

    So a command that gains an optional field keeps the fingerprints that it had.
    """
    name = command.method()
    listed = command.__struct_fields__[: _BY_POSITION.get(name, 0)]
    values = [_plain(getattr(command, field)) for field in listed]
    others = {f: _plain(value) for f, value in command.arguments().items() if f not in listed}
    if name == "evaluate":
        name = "evaluate_job"
    elif name == "dispatch":
        values[1] = values[1] or b"null"
    elif name == "report":  # one object, with its keys in this order
        news = ("status", "healthy", "reason", "exit_code", "message", "result")
        ordered = {field: others.pop(field) for field in news if field in others}
        values.append(msgspec.Raw(msgspec.json.encode(ordered)))
    return _encode([name, *values, others] if others else [name, *values])


def _spelt_out(command: UserCommand) -> bytes:
    """The first release wrote these two defaults into the fingerprint, if the caller gave them."""
    match command:
        case Submit(job=job):
            command = replace(command, job=replace(job, datacenters=[*job.datacenters]))
        case RegisterNode(node=node):
            command = replace(command, node=replace(node, dynamic_ports=[*node.dynamic_ports]))
    return canonical(command)


def _plain(value: Any) -> Any:
    """Checked JSON data is written as base64."""
    return bytes(value) if isinstance(value, msgspec.Raw) else value
