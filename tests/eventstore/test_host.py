"""A store is a guest: its host may fork, and may end in any way."""

import asyncio

from rota.eventstore import open_store
from tests.eventstore.logs import line, output, process, until


async def test_the_lease_is_free_once_its_holder_dies_though_a_fork_lives_on(target):
    body = """
        async with open_store(target) as store:
            await store.hold_lease("parent", 600)
            if os.fork() == 0:
                print("forked"), sys.stdin.read()
                os._exit(0)
            await asyncio.sleep(600)
    """
    async with open_store(target) as store, process(target, body) as host:
        try:
            assert await line(host) == "forked"
            assert not await store.hold_lease("next", 600)
            host.kill()
            await until(lambda: store.hold_lease("next", 600))
        finally:
            host.stdin.close()


async def test_a_fork_that_ends_disturbs_nothing_and_cannot_use_its_parents_store(target):
    body = """
        async def use(store):
            try:
                await store.tip()
            except StoreError as error:
                print("forked" in str(error))
            await store.close()

        async with open_store(target) as store, open_store(target) as other:
            await store.hold_lease("parent", 600)
            if (child := os.fork()) == 0:
                asyncio.run(use(store))
                os._exit(0)
            os.waitpid(child, 0)
            print(await add(store), await other.hold_lease("other", 600))
    """
    assert await output(target, body) == ["True", "1 False"]


async def test_what_a_fork_writes_after_its_parent_has_closed_is_kept(target):
    body = """
        opened, closed = os.pipe(), os.pipe()

        async def write():
            async with open_store(target) as own:
                os.write(opened[1], b"."), os.read(closed[0], 1)
                print(await add(own))
                os._exit(0)

        async with open_store(target) as store:
            await add(store)
            if (child := os.fork()) == 0:
                asyncio.run(write())
            os.read(opened[0], 1)
        os.write(closed[1], b"."), os.waitpid(child, 0)
    """
    assert await output(target, body) == ["2"]
    async with open_store(target) as store:
        assert (await store.tip()).position == 2


async def test_a_fork_in_the_middle_of_a_restore_refuses_to_use_sqlite(path):
    body = """
        async def try_to_open():
            try:
                await open_store(target).open()
            except StoreError as error:
                print("forked in the middle" in str(error))

        async def source():
            if (child := os.fork()) == 0:
                asyncio.run(try_to_open())
                os._exit(0)
            os.waitpid(child, 0)
            yield chain(Tip(), time_us=0, type="Noted", payload=b"{}")

        async with open_store(target) as store:
            await store.restore(source(), salt=b"new")
        async with store:
            print((await store.tip()).position)
    """
    assert await output(path, body) == ["True", "1"]


async def test_a_host_that_exits_from_a_task_closes_its_busy_store(target):
    body = """
        async def give_up():
            sys.exit(3)

        async def write():
            while True:
                await add(store)

        async with open_store(target) as store:
            busy = [asyncio.create_task(each) for each in (write(), store.wait(10**9))]
            await store.hold_lease("host", 600)
            await store.wait(3)
            await asyncio.create_task(give_up())
    """
    async with process(target, body) as host:
        await asyncio.wait_for(host.communicate(), 30)
    assert host.returncode == 3
    if not isinstance(target, str):
        assert list(target.parent.iterdir()) == [target]
