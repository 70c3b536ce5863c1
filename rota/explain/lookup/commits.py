"""Where commits end. No reader of an engine ever saw a state between two such points."""

from rota.projections.reading.log_reader import LogReader, store_of

_FIRST_PAGE, _LARGEST_PAGE = 16, 1000


async def end_of_commit(log: LogReader, position: int) -> int:
    """Of the commit that holds the event at `position`."""
    return await commits_away(log, position - 1, 1) if position else 0


async def commits_away(log: LogReader, position: int, count: int) -> int:
    """The `count`th end past `position`, or before it if negative. It stops at the log's ends."""
    store, limit, left = store_of(log), _FIRST_PAGE, abs(count)
    start = 0 if count > 0 else await store.start()
    while left:
        if count > 0:
            page = await store.read(after=position, limit=limit)
        else:
            until = max(start, position - 1)
            page = await store.read(after=start, until=until, limit=limit, newest_first=True)
        if not page:
            return position if count > 0 else start
        for entry in page:
            position, left = entry.position, left - entry.ends_commit
            if not left:
                break
        limit = min(4 * limit, _LARGEST_PAGE)
    return position
