"""Time a store: python -m tests.eventstore.speed [EMPTY_STORE], by default a temporary file."""

import asyncio
import sys
import tempfile
from time import perf_counter

from rota.eventstore import Entry, EventStore, Tip, chain, open_store

PAYLOAD = b'{"filler":"%b"}' % (b"x" * 287)


def group(after: Tip, size: int) -> list[Entry]:
    entries = []
    for _ in range(size):
        n = after.position
        subjects = (f"job:{n // 1000}", f"node:{n * 7 % 1000}", f"alloc:{after.hash.hex()[:12]}")
        entries.append(chain(after, time_us=n, type="Timed", subjects=subjects, payload=PAYLOAD))
        after = entries[-1].tip
    return entries


async def seconds_appending(store: EventStore, groups: int, size: int) -> float:
    after, spent = await store.tip(), 0.0
    for _ in range(groups):
        entries = group(after, size)
        start = perf_counter()
        await store.append(entries, after=after)
        spent += perf_counter() - start
        after = entries[-1].tip
    return spent


async def main(target: str) -> None:
    async with open_store(target) as store:
        if (await store.tip()).position:
            sys.exit("the store must be empty, since this fills it with made-up entries")
        rate = 64_000 / await seconds_appending(store, 1000, 64)
        print(f"append in groups of 64: {rate:,.0f} entries/s")
        start = perf_counter()
        count = sum([len(page) async for page in store.scan()])
        print(f"read: {count / (perf_counter() - start):,.0f} entries/s")
        print(f"append one entry: {await seconds_appending(store, 1000, 1):.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(sys.argv[1] if sys.argv[1:] else f"{directory}/timed.db"))
