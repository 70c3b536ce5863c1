"""`rota backup`: a copy of a store that is itself a store."""

import os
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from rota.audit.transfer.new_store import copy_log, new_store
from rota.cli.opening import open_history
from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, say
from rota.cli.servers import is_url
from rota.engine import History
from rota.eventstore import SqliteStore, StoreError, open_store
from rota.eventstore.sqlite.backup import copy_file
from rota.projections.reading.log_reader import store_of


def register(commands: Commands) -> None:
    parser = add_command(commands, "backup", _backup)
    parser.add_argument("file", metavar="FILE", help="a new file, which becomes a SQLite store")


async def _backup(options: Namespace) -> int:
    """Copy a store, which may be in use, into a new SQLite file.

    rota backup cluster.db monday.db
    """
    target = Path(options.file).absolute()
    _check_free(target)
    try:
        # Beside the target, which then appears whole or not at all.
        with TemporaryDirectory(prefix=".rota-backup-", dir=target.parent) as folder:
            await _copy(options, copy := Path(folder, "copy.db"))
            async with SqliteStore(copy, read_only=True) as store:
                tip, cut = await store.tip(), await store.cut_point()
            copy.chmod(0o600)  # it holds secrets
            _sync(copy)
            _check_free(target)
            copy.rename(target)
        _sync(target.parent)
    except OSError as error:
        raise StoreError(f"{options.file} cannot be written: {error.strerror}") from error
    anchor = f"{tip.position}:{tip.hash.hex()}"
    if options.json:
        print_json({"position": tip.position, "anchor": anchor, "cut": cut.position})
    else:
        say(f"Backed up entries: {tip.position - cut.position}")
        if cut.position:
            say(f"Those up to position {cut.position} are in {cut.location}: copy that folder too.")
        say(f"anchor {anchor}")
    return 0


async def _copy(options: Namespace, copy: Path) -> None:
    if not is_url(options.store) and isinstance(open_store(options.store), SqliteStore):
        await copy_file(options.store, copy)
    else:
        async with open_history(options, secrets=True) as history:
            log = store_of(history)
            if await log.start():  # the copy is cut where the store is, and shares its archive
                async with new_store(copy) as store:
                    await copy_log(log, store, await history.state_at(), secrets=True)
                return
            await history.export(export := copy.with_suffix(".jsonl"))
        await History.restore(copy, export)


def _check_free(target: Path) -> None:
    """SQLite would take a WAL that is left there for the copy's own."""
    for name in (str(target), f"{target}-wal"):
        if os.path.lexists(name):
            raise StoreError(f"{name} exists already, and a backup replaces no file")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
