"""What a store keeps about its archive. It ties every file there to this log, by its digest.

Segments are parts of level 0. Each `FANOUT` parts of one level are gathered under an index file,
a part of the next, so the catalogue stays small and a search skips whole stretches.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b

import msgspec
from msgspec import Struct

from rota.eventstore.entry import Entry, Tip
from rota.eventstore.errors import StoreFormatError

FANOUT = 32
TOP_LEVEL = 2  # an index is built in memory, so it must not grow without end

IsName = Callable[[str], bool]  # which subjects go into the filter of names

_FILTER_BYTES = 2**20
_FILTER_HASHES = 4


class Part(Struct, frozen=True, omit_defaults=True):
    """`time_us` and `hash` are its last entry's. `state` is the digest of a state kept for that."""

    level: int
    first: int
    last: int
    time_us: int
    hash: str
    digest: str
    state: str | None = None

    @property
    def name(self) -> str:
        return f"{self.first:013d}.index-{self.level}" if self.level else segment_name(self.first)


def segment_name(first: int) -> str:
    return f"{first:013d}.events.jsonl.xz"


def state_name(position: int) -> str:
    return f"{position:013d}.state.jsonl.xz"


class Catalogue(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = 1
    parts: tuple[Part, ...] = ()
    keys: tuple[bytes, ...] = ()  # of each segment among those, which come last
    peaks: tuple[bytes, ...] = ()  # of the Merkle tree at the cut
    names: bytes = b""  # a `NameFilter`
    types: tuple[str, ...] = ()  # those of all its entries, in order
    kept: tuple[Entry, ...] = ()  # archived entries that the store needs even without the archive
    state_position: int = 0  # of the last state that the archive holds
    state_bytes: int = 0

    @property
    def tip(self) -> Tip:
        return Tip(self.parts[-1].last, bytes.fromhex(self.parts[-1].hash)) if self.parts else Tip()

    def encode(self) -> bytes:
        body = msgspec.msgpack.encode(self)
        return blake2b(body).digest() + body

    @staticmethod
    def decode(content: bytes) -> "Catalogue":
        if not content:
            return Catalogue()
        size = blake2b.MAX_DIGEST_SIZE
        if blake2b(content[size:]).digest() != content[:size]:
            raise StoreFormatError("the store's catalogue of its archive is damaged")
        try:
            return msgspec.msgpack.decode(content[size:], type=Catalogue)
        except msgspec.DecodeError as error:
            raise StoreFormatError(f"the archive needs a newer release of Rota: {error}") from error


class NameFilter:
    """A Bloom filter of a fixed size. The fuller it is, the more often it answers "maybe"."""

    def __init__(self, packed: bytes) -> None:
        self.bits = bytearray(zlib.decompress(packed) if packed else _FILTER_BYTES)

    def add(self, entries: Iterable[Entry], is_name: IsName) -> None:
        for name in filter(is_name, {subject for each in entries for subject in each.subjects}):
            for byte, bit in _places(name):
                self.bits[byte] |= bit

    def may_have(self, name: str) -> bool:
        return all(self.bits[byte] & bit for byte, bit in _places(name))

    def packed(self) -> bytes:
        return zlib.compress(self.bits, level=1)


def _places(name: str) -> Iterator[tuple[int, int]]:
    number = int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=16).digest())
    for _ in range(_FILTER_HASHES):
        number, place = divmod(number, 8 * _FILTER_BYTES)
        yield place >> 3, 1 << (place & 7)
