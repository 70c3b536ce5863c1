"""A server on loopback in a thread of its own, for commands that run in the test's."""

import asyncio
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from types import SimpleNamespace

import trustme
from anyio.from_thread import start_blocking_portal

from rota import Agent, Engine, Node, RawExec
from rota.server import create_app
from rota.server.running import listen, server_for, url_of
from tests.server.harness import TOKENS


def certificates(folder):
    """The files of a private CA, and of a certificate for loopback with its key."""
    ca = trustme.CA()
    own = ca.issue_cert("127.0.0.1", "localhost")
    paths = [folder / name for name in ("ca.pem", "cert.pem", "key.pem")]
    for blob, path in zip(
        [ca.cert_pem, *own.cert_chain_pems, own.private_key_pem], paths, strict=True
    ):
        blob.write_to_path(path)
    return paths


@contextmanager
def serving(store, *, work=None, tls=None, wrap=lambda app: app, **options):
    """`call(engine.submit, job)` runs in the server's loop. With `work`, it has an agent too."""
    context = tls and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if tls:
        context.load_cert_chain(*tls)

    @asynccontextmanager
    async def running():
        async with AsyncExitStack() as exits:
            engine = await exits.enter_async_context(Engine(store, **options))
            if work:
                agent = Agent(engine, Node("n1"), drivers={"raw_exec": RawExec(work)})
                await exits.enter_async_context(agent)
            app = create_app(engine, tokens=TOKENS, stream_seconds=None)
            server = server_for(app, context)
            server.capture_signals, server.config.loaded_app = nullcontext, wrap(app)
            listener = exits.enter_context(listen("127.0.0.1", 0))
            task = asyncio.create_task(server.serve([listener]))
            yield engine, app, url_of(listener, "https" if tls else "http")
            server.should_exit = True
            await task

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(running()) as (engine, app, url),
    ):
        calls = {"call": portal.call, "soon": portal.start_task_soon}
        yield SimpleNamespace(engine=engine, app=app, url=url, **calls)
