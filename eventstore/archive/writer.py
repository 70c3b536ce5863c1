"""Adding to an archive. Until a store takes the catalogue, nothing is changed.

A file that is there already was left by a run that was killed, or is another run's at this moment.
It is taken over if it agrees with the log. No file is ever replaced or removed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rota.eventstore.archive import catalogue as form
from rota.eventstore.archive.catalogue import Catalogue, IsName, NameFilter, Part, segment_name
from rota.eventstore.archive.folder import Folder, digest_of
from rota.eventstore.archive.index import Index, encode_index, keys_of, unpacked
from rota.eventstore.archive.segments import decode_segment, encode_segment
from rota.eventstore.entry import Entry
from rota.eventstore.errors import StoreFormatError
from rota.eventstore.merkle import Tree


class Written(NamedTuple):
    part: Part
    entries: list[Entry]
    size: int


def write_segment(folder: Folder, catalogue: Catalogue, entries: Sequence[Entry]) -> Written:
    """The next segment and its entries, as read back. They may be more or fewer than given."""
    before, content = catalogue.tip, None
    name, tree = segment_name(before.position + 1), Tree(before.position, catalogue.peaks)
    if not folder.has(name):
        try:
            content = encode_segment(before, tree, entries)
        except ValueError as error:
            raise StoreFormatError(f"the store is damaged, so it is not cut: {error}") from error
    content = folder.publish(name, content)
    try:
        segment = decode_segment(content)
    except ValueError as error:
        raise folder.not_ours(name) from error
    if (segment.before, segment.peaks) != (before, tree.peaks):
        raise folder.not_ours(name)
    last = segment.entries[-1]
    part = Part(0, tree.size + 1, last.position, last.time_us, last.hash.hex(), digest_of(content))
    return Written(part, segment.entries, len(content))


def extended(
    folder: Folder,
    catalogue: Catalogue,
    part: Part,
    entries: Sequence[Entry],
    state: bytes | None,
    is_name: IsName,
) -> Catalogue:
    """With one more segment, and the published `state` at its end. It writes any index now due."""
    tree, names = Tree(catalogue.tip.position, catalogue.peaks), NameFilter(catalogue.names)
    for entry in entries:
        tree.add(entry.hash)
    names.add(entries, is_name)
    if state is not None:
        part = replace(part, state=digest_of(state))
        catalogue = replace(catalogue, state_position=part.last, state_bytes=len(state))
    parts, keys = [*catalogue.parts, part], [*catalogue.keys, keys_of(entries).tobytes()]
    for level in range(form.TOP_LEVEL):
        if len(alike := [each for each in parts if each.level == level]) < form.FANOUT:
            break
        theirs = [Index(folder, e).keys() for e in alike] if level else list(map(unpacked, keys))
        whole, content = encode_index(alike, theirs)
        if folder.publish(whole.name, content) != content:
            raise folder.not_ours(whole.name)
        parts, keys = [*parts[: -len(alike)], whole], []
    return replace(
        catalogue,
        parts=tuple(parts),
        keys=tuple(keys),
        peaks=tuple(tree.peaks),
        names=names.packed(),
        types=tuple(sorted({*catalogue.types, *(each.type for each in entries)})),
    )
