"""`rota serve`, and the tokens that it is given."""

import asyncio
import os
import re
import shlex
import signal
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from rota import History, InvalidInputError, Job, Node, RotaError
from rota.cli import main
from rota.client import AccessError, Client
from rota.client.extra import require
from rota.server import Caller, Token, create_app
from rota.server.running import listen
from rota.server.tokens import Keyring, load_tokens
from tests.cli.servers import certificates
from tests.server.harness import SECRETS, TOKENS, http_for, served

SECRET, OTHER = "hunter2-hunter2-hunter2", "hunter2-the-other-secret"


@asynccontextmanager
async def rota_serve(store):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "rota", "serve", store, "--port", "0"),
        env={**os.environ, "ROTA_TOKEN": ""},
        stdout=PIPE,
        stderr=PIPE,
    )
    try:
        async with asyncio.timeout(60):
            yield process, await last_word(process)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def last_word(process):
    return (await process.stdout.readline()).decode().split()[-1]


async def test_it_serves_keeps_its_own_token_out_of_its_output_and_stops_cleanly(tmp_path):
    store = tmp_path / "c.db"
    async with rota_serve(store) as (process, url):
        kept = Path(await last_word(process))
        token = kept.read_text()
        assert kept.stat().st_mode & 0o777 == 0o600
        async with Client(url) as stranger:
            with pytest.raises(AccessError):
                await stranger.state()
        async with Client(url, token=token) as client:
            await client.register_node(Node("n1"))
            await client.submit(Job.single("web"))
            stream = client.subscribe(types=["AllocationPlaced"])
            assert (await anext(stream)).event.node == "n1"
            process.send_signal(signal.SIGTERM)  # with the stream still open
            assert await process.communicate() == (b"", b"")
            await stream.aclose()
    assert (process.returncode, kept.exists()) == (0, False)
    assert all(token.encode() not in file.read_bytes() for file in tmp_path.iterdir())
    async with History(store) as history:
        assert [r.actor async for r in history.records(types=["JobSubmitted"])] == ["admin"]


@pytest.mark.parametrize(("with_file", "statuses"), [(False, [200, 401]), (True, [401, 200])])
def test_a_given_token_is_not_printed_and_a_file_wins(
    tmp_path, capsys, monkeypatch, with_file, statuses
):
    seen = []

    async def try_both(app, *_):
        async with http_for(app) as http:
            for secret in (SECRET, OTHER):
                answer = await http.get("/v1/state", headers={"Authorization": f"Bearer {secret}"})
                seen.append(answer.status_code)

    monkeypatch.setattr("rota.server.running.serve", try_both)
    monkeypatch.setenv("ROTA_TOKEN", f"{SECRET}\n")
    (tmp_path / "t.toml").write_text(f'[viewer]\nrole = "read"\nsecret = "{OTHER}"')
    file = ["--tokens", str(tmp_path / "t.toml")] if with_file else []
    assert main(["serve", ":memory:", "--port", "0", *file]) == 0
    assert seen == statuses
    assert "hunter2" not in "".join(capsys.readouterr())


def test_bad_options_get_one_message_and_make_no_store(tmp_path, capsys, monkeypatch):
    def refusal(*options):
        assert main(["serve", str(tmp_path / "c.db"), *options]) == 2
        out, err = capsys.readouterr()
        assert (out, err.count("\n")) == ("", 1)
        return err

    monkeypatch.setenv("ROTA_TOKEN", SECRET)
    with listen("127.0.0.1", 0) as taken:
        assert "already in use" in refusal("--port", str(taken.getsockname()[1]))
    assert "65535" in refusal("--port", "70000")
    assert "none.toml: No such file" in refusal("--tokens", str(tmp_path / "none.toml"))
    monkeypatch.setenv("ROTA_TOKEN", "hunter2")
    assert (
        refusal() == "rota: $ROTA_TOKEN: the secret of 'admin' must have at least 16 characters\n"
    )
    assert not list(tmp_path.iterdir())


def test_a_tokens_file_as_windows_saves_it(tmp_path):
    text = (
        f'[ops]\nrole = "admin"\nsecret = "{SECRET}"\n["n.1"]\nrole = "agent"\nsecret = "{OTHER}"'
    )
    (tmp_path / "t.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    keyring = Keyring(load_tokens(tmp_path / "t.toml"))
    assert keyring.find(SECRET) == Caller("ops", role="admin")
    assert keyring.find(OTHER) == Caller("n.1", role="agent", node="n.1")
    assert keyring.find("") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no token"),
        (f"[a]\nsecret = {SECRET}", "line 2"),
        (f'a = "{SECRET}"', "must be a table"),
        (f'[a]\nsecret = "{SECRET}"', "must be a table"),
        (f'[n.1]\nsecret = "{SECRET}"\nrole = "agent"', "needs quotes"),
        (f'[a]\nsecret = "admin"\nrole = "{SECRET}"', "one of read, submit, agent, admin"),
        (f'[a]\nsecret = "{SECRET} x"\nrole = "read"', "letters, digits"),
        (f'[a]\nsecret = "{SECRET}"\nrole = "admin"\nnode = "n1"', "only the role agent"),
        (
            f'a = {{secret="{SECRET}", role="read"}}\nb = {{secret="{SECRET}", role="admin"}}',
            "same",
        ),
    ],
)
def test_a_bad_tokens_file_names_the_cause_and_no_secret(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=rf"t\.toml: .*{cause}") as caught:
        load_tokens(tmp_path / "t.toml")
    assert "hunter2" not in str(caught.value)


def test_a_token_keeps_no_secret():
    assert SECRET not in repr(vars(Token("ops", SECRET, role="admin")))


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "litestar", None)
    with pytest.raises(RotaError, match="needs litestar, from the extra `server`") as caught:
        require("httpx", "litestar")
    words = shlex.split(str(caught.value).partition("Run: ")[2])
    names = [re.split("[<>]", word)[0] for word in words[-4:]]
    assert names == ["httpx", "litestar", "prometheus-client", "uvicorn"]
    assert sys.executable in words


async def test_a_stream_does_not_outlive_its_token(engine):
    app = create_app(engine, tokens=TOKENS, stream_seconds=None)
    async with served(app) as url, Client(url, token=SECRETS["viewer"]) as client:
        stream = client.subscribe(types=["JobSubmitted"])
        await engine.submit(Job.single("before"))
        assert (await anext(stream)).event.job == "before"
        app.replace_tokens([Token("ops", SECRET, role="admin")])
        await engine.submit(Job.single("after"))
        with pytest.raises(AccessError):
            await anext(stream)


def test_files_that_cannot_serve_tls_are_named(tmp_path, capsys):
    (tmp_path / "other").mkdir()
    _, certificate, key = certificates(tmp_path)
    for files, cause in [
        ((certificate, certificates(tmp_path / "other")[2]), "do not belong together"),
        ((key, certificate), "not in PEM form"),
        ((certificate, tmp_path / "none.pem"), "none.pem: No such file"),
    ]:
        options = ["--tls-cert", str(files[0]), "--tls-key", str(files[1])]
        assert main(["serve", ":memory:", "--port", "0", *options]) == 2
        assert cause in capsys.readouterr().err
