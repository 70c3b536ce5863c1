"""The Merkle tree of RFC 9162, section 2.1, with SHA-256. A log's leaves are its entries' hashes.

A span is the leaves from `start` up to, and not including, `end`, counted from 0. It is complete if
its length is a power of two. The peaks of a tree are the hashes of its largest complete spans.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from hashlib import sha256

Span = tuple[int, int]


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def join(peaks: Sequence[bytes]) -> bytes:
    """The hash of a span, from those of its `complete_spans`."""
    if not peaks:
        return sha256().digest()
    return reduce(lambda right, left: node_hash(left, right), reversed(peaks))


class Tree:
    """It keeps only its peaks, which is enough to grow and to give its root."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size, self.peaks = size, list(peaks)

    def add(self, leaf: bytes, on_span: Callable[[Span, bytes], object] | None = None) -> None:
        """`on_span` is told the hash of each span that this leaf completes."""
        self.size += 1
        peak, length = leaf_hash(leaf), 1
        while True:
            if on_span is not None:
                on_span((self.size - length, self.size), peak)
            if self.size & length:
                break
            peak, length = node_hash(self.peaks.pop(), peak), 2 * length
        self.peaks.append(peak)

    @property
    def root(self) -> str:
        """As `SIZE:HEX`."""
        return f"{self.size}:{join(self.peaks).hex()}"


def complete_spans(start: int, end: int) -> list[Span]:
    """Those that make up a subtree, largest first."""
    spans = []
    while start < end:
        spans.append((start, start := start + (1 << (end - start).bit_length() - 1)))
    return spans


def path_spans(index: int, size: int) -> list[Span]:
    """The subtrees whose hashes are a leaf's inclusion proof, nearest first."""
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        if index < middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    return spans[::-1]


def root_of_path(leaf: bytes, index: int, size: int, path: Sequence[bytes]) -> bytes | None:
    """The root that an inclusion proof leads to, or None if it cannot be one of that leaf."""
    if not 0 <= index < size or len(spans := path_spans(index, size)) != len(path):
        return None
    found = leaf_hash(leaf)
    for (start, _), sibling in zip(spans, path, strict=True):
        found = node_hash(sibling, found) if start < index else node_hash(found, sibling)
    return found
