"""A group's items, kept in pieces so that reading one does not mean reading all.

The group's digest stands for a table of contents: each piece's first index and its digest.
"""

from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from rota.eventstore import EventStore

Contents = Sequence[tuple[int, str]]

_PIECE_BYTES = 2**14
_encode = msgspec.json.Encoder(order="sorted").encode


def attach_items(items: Iterable[Any], attach: Callable[[bytes], str]) -> str:
    """`attach` keeps some content and gives its digest."""
    pieces, size = list[tuple[int, list[bytes]]](), _PIECE_BYTES
    for index, item in enumerate(map(_encode, items)):
        if size + len(item) > _PIECE_BYTES:
            pieces.append((index, []))
            size = 0
        pieces[-1][1].append(item)
        size += len(item) + 1
    return attach(_encode([(first, attach(b"[%b]" % b",".join(each))) for first, each in pieces]))


def piece_with(contents: Contents, index: int) -> tuple[str, int]:
    """The digest of the piece that holds an item, and the item's place in that piece."""
    first, digest = contents[bisect_right(contents, index, key=itemgetter(0)) - 1]
    return digest, index - first


async def all_items(contents: Contents, read: Callable[[str], Awaitable[Any]]) -> list[Any]:
    return [item for _, digest in contents for item in await read(digest)]


async def shifted_indexes(store: EventStore, digest: str, items: Sequence[Any]) -> set[int]:
    """Where `items` differ from the stored ones as an item came from or went to another index.

    An item that is only rewritten in its place does not count. Erased items tell nothing.
    """
    old = list[bytes]()
    for _, piece in msgspec.json.decode(await store.attachment(digest) or b"[]"):
        raw = msgspec.json.decode(await store.attachment(piece) or b"[]", type=list[msgspec.Raw])
        old += map(bytes, raw)
    new = list(map(_encode, items))
    had, has = set(old), set(new)
    pairs = enumerate(zip(old, new, strict=False))
    return {at for at, (was, now) in pairs if was != now and (was in has or now in had)}
