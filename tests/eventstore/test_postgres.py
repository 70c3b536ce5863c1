"""What is particular to a server."""

import asyncio
import traceback
from contextlib import asynccontextmanager, suppress

import pytest

from rota.eventstore import AppendConflictError, PostgresStore, StoreError, StoreFormatError
from tests.eventstore.logs import EMPTY, add, commit, everything, stream
from tests.postgres import query


class Relay:
    """Stands between a store and its server, and cuts the connection at a marked request."""

    MARK = "cut here"

    def __init__(self, port):
        self.port = port
        self.lose = None  # "request" or "reply"
        self.was_cut = asyncio.Event()
        self.may_connect = asyncio.Event()
        self.may_connect.set()
        self.passes = asyncio.Event()
        self.passes.set()

    async def serve(self, from_client, to_client):
        await self.may_connect.wait()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        lose = None

        async def requests():
            nonlocal lose
            while data := await from_client.read(2**16):
                await self.passes.wait()
                if self.MARK.encode() in data:
                    lose, self.lose = self.lose, None
                if lose == "request":
                    break
                to_server.write(data)
            to_server.close()

        async def replies():
            while (data := await from_server.read(2**16)) and not lose:
                to_client.write(data)
            to_client.close()
            if lose:
                self.was_cut.set()

        with suppress(ConnectionError):
            await asyncio.gather(requests(), replies())


@asynccontextmanager
async def relayed(server, next_host="", **options):
    relay = Relay(server.port)
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        with server.database() as url:
            through_relay = url.replace(
                f":{server.port}/", f":{port}{next_host.format(server.port)}/"
            )
            async with (
                PostgresStore(through_relay, **options) as store,
                PostgresStore(url) as direct,
            ):
                await add(store)
                yield relay, store, direct


@pytest.mark.parametrize("lose", ["request", "reply"])
@pytest.mark.parametrize("rival", [False, True])
async def test_a_connection_lost_during_a_commit(own_postgres, lose, rival):
    async with relayed(own_postgres) as (relay, store, direct):
        relay.lose = lose
        relay.may_connect.clear()
        appending = asyncio.create_task(add(store, 2, actor=Relay.MARK))
        await relay.was_cut.wait()
        if rival:
            await add(direct, 2, actor="rival")
        relay.may_connect.set()
        if rival and lose == "request":
            with pytest.raises(AppendConflictError):
                await appending
            mine = []
        else:
            mine = await appending
        actors = [entry.actor for entry in await direct.read(after=1)]
        assert actors == [Relay.MARK] * len(mine) + ["rival"] * 2 * rival


async def test_a_restart_of_the_server(own_postgres):
    with own_postgres.database() as url:
        async with PostgresStore(url) as store, PostgresStore(url, timeout=0.5) as hasty:
            log = await add(store)
            waiting = asyncio.create_task(store.wait(2))
            await asyncio.to_thread(own_postgres.stop)
            appending = asyncio.create_task(store.append(commit(log[0].tip), after=log[0].tip))
            for call in (hasty.tip, PostgresStore(url).open):
                with pytest.raises(StoreError, match="cannot be reached"):
                    await call()
            await asyncio.to_thread(own_postgres.start)
            await appending
            log += commit(log[0].tip) + await add(hasty)
            await waiting
            assert await everything(store) == log


async def test_notifications_wake_a_follower_also_after_reconnecting(postgres_url, monkeypatch):
    monkeypatch.setattr("rota.eventstore.postgres.session._POLL_SECONDS", 3600)
    async with PostgresStore(postgres_url) as store, PostgresStore(postgres_url) as writer:
        for position in range(3):
            waiting = asyncio.create_task(store.wait(position))
            await store.tip()
            if position == 1:
                await query(
                    postgres_url,
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                    " WHERE datname = current_database() AND pid <> pg_backend_pid()",
                )
            await add(writer)
            await asyncio.wait_for(waiting, 30)


async def test_a_client_stalled_in_a_transaction_is_thrown_out(postgres_url):
    stalled, resume = asyncio.Event(), asyncio.Event()

    async def source():
        stalled.set()
        await resume.wait()
        yield commit(actor="stalled")[0]

    async with PostgresStore(postgres_url) as store:
        async with PostgresStore(postgres_url, timeout=0.5) as slow:
            restoring = asyncio.create_task(slow.restore(source(), salt=b"new"))
            await stalled.wait()
            await store.append(commit(), after=EMPTY)
            resume.set()
            with pytest.raises(StoreError):
                await restoring
        assert await store.read() == commit()


async def test_a_database_that_does_not_suit_is_refused(postgres):
    with postgres.database() as url:
        await query(url, "CREATE SCHEMA rota CREATE TABLE shifts (name text)")
        with pytest.raises(StoreFormatError, match="tables of a Rota store"):
            await PostgresStore(url).open()
        tables = await query(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'rota'")
        assert tables == [("shifts",)]
    latin = "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
    with postgres.database(latin) as url, pytest.raises(StoreError, match="needs UTF8"):
        await PostgresStore(url).open()


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("rota:{0}@{1}/postgres", "password authentication failed"),
        ("{1}/postgres?user=rota&password={0}", "password authentication failed"),
        ("{1}/postgres?user=rota&password=a&{0}", "malformed"),
        *((f"rota:{{0}}{c}{{0}}@{{1}}/postgres", "not of the form") for c in "@/?#"),
        ("rota:{0}/postgres", "not of the form"),
    ],
)
async def test_passwords_stay_out_of_errors(own_postgres, form, cause):
    password, shown = "hunter2", ""
    with pytest.raises(StoreError, match=cause) as caught:
        store = PostgresStore(
            "postgresql://" + form.format(password, f"127.0.0.1:{own_postgres.port}")
        )
        shown = repr(store)
        await store.open()
    assert password not in shown + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "parameters",
    [
        "connect_timeout=10&keepalives=1&keepalives_idle=30&tcp_user_timeout=9000",
        "channel_binding=prefer&gssencmode=disable&sslmode=prefer&client_encoding=LATIN1",
        "target_session_attrs=any&load_balance_hosts=random&hostaddr=127.0.0.1",
        "application_name=me@home&options=-c%20statement_timeout%3D5s",
        "statement_timeout=5s&search_path=a,+b",
    ],
)
async def test_the_parameters_of_libpq_and_of_the_server_are_taken(postgres_url, parameters):
    async with PostgresStore(
        f"{postgres_url}{'&' if '?' in postgres_url else '?'}{parameters}"
    ) as store:
        assert await add(store, actor="😀") == await store.read()


async def test_a_setting_in_the_url_reaches_the_server(own_postgres):
    with pytest.raises(StoreError, match=r'invalid value for parameter "work_mem": "a b"'):
        await PostgresStore(f"{own_postgres.url}?work_mem=a%20b").open()


async def test_a_silent_host_is_passed_over_and_not_asked_again(own_postgres):
    asked = []
    async with await asyncio.start_server(
        lambda *ends: asked.append(ends[1]), "127.0.0.1", 0
    ) as silent:
        first = f"@127.0.0.1:{silent.sockets[0].getsockname()[1]},"
        with own_postgres.database() as url:
            async with PostgresStore(url.replace("@", first), timeout=2) as store:
                assert await add(store) == await store.read()
        assert len(asked) == 1
        asked[0].close()


async def test_a_host_that_falls_silent_is_left_for_the_next(own_postgres):
    async with relayed(own_postgres, ",127.0.0.1:{}", timeout=0.3) as (relay, store, direct):
        relay.passes.clear()
        with pytest.raises(StoreError, match="does not answer"):
            await store.tip()
        assert await add(store) == await direct.read(after=1)
        relay.passes.set()


async def test_a_name_is_resolved_without_the_loops_executor(own_postgres, monkeypatch):
    with own_postgres.database() as url:
        monkeypatch.setattr(asyncio.get_running_loop(), "run_in_executor", None)
        async with PostgresStore(url.replace("127.0.0.1", "localhost")) as store:
            assert await add(store) == await store.read()
        monkeypatch.undo()


@pytest.mark.parametrize("first_release", [False, True])
async def test_a_database_that_publishes_all_tables(own_postgres, first_release):
    with own_postgres.database() as url:
        async with PostgresStore(url) as store:
            for table in ("store", "lease") if first_release else ():
                await query(url, f"ALTER TABLE rota.{table} REPLICA IDENTITY DEFAULT")
            await query(url, "CREATE PUBLICATION everything FOR ALL TABLES")
            await store.restore(stream(*commit()), salt=b"new")
            assert await store.hold_lease("a", 600)
            await store.release_lease("a")
            await store.beat({"n1": 1})
            await store.forget_heartbeats(["n1"])
            await add(store, erase=["job"])


async def test_a_pooler_in_session_mode_works(own_postgres):
    with own_postgres.database() as url, own_postgres.pooler("pool_mode = session") as port:
        pooled = url.replace(f":{own_postgres.port}/", f":{port}/")
        async with PostgresStore(pooled) as store, PostgresStore(pooled) as other:
            waiting = asyncio.create_task(other.wait(0))
            assert await add(store) == await other.read()
            await waiting
            assert [await each.hold_lease(repr(id(each)), 600) for each in (store, other)] == [
                True,
                False,
            ]


@pytest.mark.parametrize("pool", ["default_pool_size = 1", "server_round_robin = 1"])
async def test_a_pooler_that_shares_sessions_is_refused_and_left_as_it_was(own_postgres, pool):
    left = """
        SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
           AND name NOT IN ('client_encoding', 'application_name')
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
        UNION ALL SELECT pg_listening_channels()
    """
    with (
        own_postgres.database() as url,
        own_postgres.pooler("pool_mode = transaction", pool) as port,
    ):
        pooled = url.replace(f":{own_postgres.port}/", f":{port}/")
        await asyncio.gather(*(query(pooled, "SELECT pg_sleep(0.02)") for _ in range(2)))
        with pytest.raises(StoreError, match="use pool_mode = session"):
            await PostgresStore(pooled).open()
        assert await query(pooled, left) == []
