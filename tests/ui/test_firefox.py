"""A smoke test in a stock Firefox. Playwright needs a patched one, so this speaks Marionette."""

import asyncio
import json
import os
import shutil
from contextlib import asynccontextmanager
from subprocess import DEVNULL

import anyio
import pytest

from rota import History
from rota.server import create_app
from tests.server.harness import SECRETS, TOKENS, served
from tests.ui.stores import TRACEBACK, failed_last_night

PREFERENCES = {
    "marionette.port": 0,
    # It looks up no name, so it reaches nothing but the test's own server.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Marionette:
    """Each message is its length, a colon and JSON."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def receive(self):
        length = await self.reader.readuntil(b":")
        return json.loads(await self.reader.readexactly(int(length[:-1])))

    async def __call__(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.writer.write(b"%d:%s" % (len(message), message))
        *_, error, result = await self.receive()
        assert error is None, error["message"]
        return result.get("value", result)

    async def on(self, selector, command):
        """It waits for the element to appear."""
        (id,) = (await self("FindElement", using="css selector", value=selector)).values()
        return await self(command, id=id)


@asynccontextmanager
async def firefox(profile):
    if (path := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        give_up = pytest.fail if os.environ.get("ROTA_REQUIRE_BROWSER") == "1" else pytest.skip
        give_up("there is no firefox on PATH")
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    port, environment = profile / "MarionetteActivePort", {**os.environ, "HOME": str(profile)}
    started = anyio.open_process(command, stdout=DEVNULL, stderr=DEVNULL, env=environment)
    async with await started as process:
        try:
            with anyio.fail_after(120):
                while not (port.exists() and port.read_text()):
                    assert process.returncode is None
                    await anyio.sleep(0.1)
            ask = Marionette(*await asyncio.open_connection("127.0.0.1", int(port.read_text())))
            try:
                await ask.receive()  # its greeting
                await ask("NewSession", timeouts={"implicit": 60_000})
                yield ask
            finally:
                ask.writer.close()
        finally:
            process.terminate()


@pytest.mark.slow
async def test_from_the_first_screen_to_a_traceback(tmp_path):
    async with (
        History((await failed_last_night())[0]) as history,
        served(create_app(history, tokens=TOKENS)) as url,
        firefox(tmp_path) as ask,
    ):
        await ask("Navigate", url=f"{url}/#token={SECRETS['ops']}")
        assert (await ask.on(".bar[data-tone=failed]", "GetElementRect"))["width"] > 0
        await ask.on(".card", "ElementClick")
        assert (await ask.on(".edges .failed", "GetElementRect"))["width"] > 0
        await ask.on(".culprit", "ElementClick")
        assert await ask.on(".traceback", "GetElementText") == TRACEBACK.strip()
