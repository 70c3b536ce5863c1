"""The archive's files against the store's catalogue of them."""

from contextlib import suppress

from rota.audit.findings import FaultFoundError, Level
from rota.eventstore import ArchivedError, StoreFormatError
from rota.eventstore.archive.check import ArchiveCheck
from rota.eventstore.tasks import in_thread
from rota.projections.reading.base import load_base
from rota.projections.reading.whole_log import WholeLog, is_name


async def check_archive(log: WholeLog) -> int:
    """How many files it checked. With no archive, only what the store keeps of it is checked."""
    check = None
    try:
        catalogue = await log.current_catalogue()
        if not (cut := catalogue.tip.position):
            return 0
        if log.archive is not None:
            steps = iter(check := ArchiveCheck(log.archive.folder, catalogue, is_name))
            while await in_thread(next, steps, None):
                pass
        with suppress(ArchivedError):  # the log was cut again meanwhile
            if await log.store.read(after=cut - 1, until=cut) != [catalogue.kept[-1]]:
                raise FaultFoundError(cut, Level.CHAIN, "hash", "the entry is not the archive's")
            await load_base(log.store, cut)
    except StoreFormatError as error:
        position = check.position + 1 if check else (await log.cut_point()).position
        raise FaultFoundError(position, Level.CHAIN, "archive", str(error)) from error
    return check.files if check else 0
