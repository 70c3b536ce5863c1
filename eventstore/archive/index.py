"""Which of up to 32 parts may hold a subject or a type.

A key is the CRC-32 of such a name. An index file is a line of JSON, and then sorted 64-bit rows,
each a key and a bit for every part that has it. The line has a digest for each page of rows, so a
lookup reads one page and can still trust it.
"""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rota.eventstore.archive.catalogue import Part
from rota.eventstore.archive.folder import Folder, digest_of
from rota.eventstore.entry import Entry

Keys = NDArray[np.uint32]

_KEY, _ROW = np.dtype("<u4"), np.dtype("<u8")
_HALF = np.uint64(32)
_PAGE_ROWS = 4096
_PAGE_BYTES = _PAGE_ROWS * _ROW.itemsize


class _Header(Struct):
    rota_index: int
    parts: list[Part]
    first_keys: list[int]
    digests: list[str]


def key_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def keys_of(entries: Iterable[Entry]) -> Keys:
    names = {name for entry in entries for name in (entry.type, *entry.subjects)}
    return np.unique(np.fromiter(map(key_of, names), _KEY))


def unpacked(keys: bytes) -> Keys:
    return np.frombuffer(keys, _KEY)


def has_key(keys: Keys, key: int) -> bool:
    at = int(keys.searchsorted(_KEY.type(key)))
    return at < len(keys) and int(keys[at]) == key


def encode_index(parts: Sequence[Part], keys: Sequence[Keys]) -> tuple[Part, bytes]:
    """The part that stands for these, and its file."""
    united = np.unique(np.concatenate(keys))
    rows = (united.astype(np.uint64) << _HALF).astype(_ROW)
    for number, own in enumerate(keys):
        rows[united.searchsorted(own)] |= np.uint64(1 << number)
    pages = [rows[at : at + _PAGE_ROWS].tobytes() for at in range(0, len(rows), _PAGE_ROWS)]
    header = _Header(1, list(parts), united[::_PAGE_ROWS].tolist(), list(map(digest_of, pages)))
    line, last = msgspec.json.encode(header) + b"\n", parts[-1]
    whole = Part(
        last.level + 1, parts[0].first, last.last, last.time_us, last.hash, digest_of(line)
    )
    return whole, b"".join([line, *pages])


class Index:
    def __init__(self, folder: Folder, part: Part) -> None:
        self._folder, self._name = folder, part.name
        with folder.opened(part.name) as file:
            line = file.readline()
        if digest_of(line) != part.digest:
            raise folder.not_ours(part.name)
        self._header, self._start = msgspec.json.decode(line, type=_Header), len(line)
        self.parts = self._header.parts

    def mask(self, key: int) -> int:
        """A bit for each of the parts that has the key."""
        rows = self._page(max(0, bisect_right(self._header.first_keys, key) - 1))
        at = int(rows.searchsorted(np.uint64(key << 32)))
        return int(rows[at]) & 0xFFFFFFFF if at < len(rows) and int(rows[at]) >> 32 == key else 0

    def keys(self) -> Keys:
        pages = map(self._page, range(len(self._header.digests)))
        return np.concatenate([(rows >> _HALF).astype(_KEY) for rows in pages])

    def _page(self, number: int) -> NDArray[np.uint64]:
        with self._folder.opened(self._name) as file:
            file.seek(self._start + number * _PAGE_BYTES)
            page = file.read(_PAGE_BYTES)
        if digest_of(page) != self._header.digests[number]:
            raise self._folder.not_ours(self._name)
        return np.frombuffer(page, _ROW)
