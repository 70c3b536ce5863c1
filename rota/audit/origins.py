"""Where an audit sets out from: the log's beginning, its base, or an earlier audit's checkpoint."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

import msgspec

from rota.audit.findings import FaultFoundError, Level, UncheckedPlans
from rota.eventstore import StoreError, StoreFormatError, Tip
from rota.eventstore.merkle import Tree
from rota.eventstore.tasks import in_thread
from rota.projections.errors import InvalidInputError
from rota.projections.model.state import State
from rota.projections.reading.base import decode_base, encode_base, load_base
from rota.projections.reading.whole_log import WholeLog


@dataclass(frozen=True)
class Origin:
    """What was passed over before it: the `unchecked` plans, and the entries up to `trusted`."""

    state: State = field(default_factory=State)
    tip: Tip = field(default_factory=Tip)
    tree: Tree = field(default_factory=Tree)
    unchecked: tuple[UncheckedPlans, ...] = ()
    trusted: int = 0


class _Header(msgspec.Struct):
    rota_checkpoint: int
    peaks: list[bytes]
    unchecked: tuple[UncheckedPlans, ...]
    trusted: int


async def first_origin(log: WholeLog) -> Origin:
    """The earliest that can be read."""
    if not (cut := await log.start()):
        return Origin()
    try:
        tree, state = await log.tree_before(cut + 1), await load_base(log, cut, after=cut - 1)
    except StoreFormatError as error:
        raise FaultFoundError(cut, Level.CHAIN, "base", str(error)) from error
    if state is None or tree.size != cut:  # the log was cut again meanwhile
        return await first_origin(log)
    [last] = await log.read(after=cut - 1, until=cut)
    return Origin(state, last.tip, tree, trusted=cut)


async def read_checkpoint(path: Path) -> Origin | None:
    """It holds its own state, since whoever can write to the store can forge a snapshot."""
    try:
        line, _, rest = (await in_thread(path.read_bytes)).partition(b"\n")
        header = msgspec.json.decode(line, type=_Header)
        state, tip = await decode_base(rest)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"{path} cannot be read: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, StoreFormatError) as error:
        raise InvalidInputError(f"{path} is damaged, or is no checkpoint of an audit") from error
    if len(header.peaks) != tip.position.bit_count():
        raise InvalidInputError(f"the checkpoint {path} is damaged")
    return Origin(state, tip, Tree(tip.position, header.peaks), header.unchecked, header.trusted)


async def write_checkpoint(path: Path, reached: Origin) -> None:
    header = msgspec.json.encode(_Header(1, reached.tree.peaks, reached.unchecked, reached.trusted))
    content = header + b"\n" + await encode_base(reached.state, reached.tip)
    try:
        await in_thread(_replace, path, content)
    except OSError as error:
        raise StoreError(f"{path} cannot be written: {error.strerror}") from error


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}-{token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
