"""One module, run alone on a file, under `rota serve --app`, and by workers of a server."""

import asyncio
import json
import signal

import pytest

from rota import History
from rota.cli import main
from tests.cluster.processes import Cluster
from tests.postgres import postgres_url  # noqa: F401

MODULE = """
import asyncio, os
from dataclasses import dataclass

from rota import App, current

app = App(os.environ.get("STORE", "work.db"), worker="NO_WORKER" not in os.environ)

@dataclass
class Thumbnail:
    url: str
    width: int
    node: str

@app.function(cpu=500, retries=3, time_limit="30s")
async def resize(url: str, width: int = 200) -> Thumbnail:
    await asyncio.sleep(0.1)
    return Thumbnail(url, width, current().node.name)

@app.function(process=True, memory_mb=2000)
def sheet(thumbnail: Thumbnail) -> bytes:
    return f"{thumbnail.url} at {thumbnail.width}".encode()

async def main():
    urls = [f"{n}.png" for n in range(20)]
    async with app:
        call = await resize.submit("a.png")
        page = await sheet.options(priority=80).submit(call.value)
        data = await page.result()
        same = await app.call(page.id).result()
        many = await resize.map(urls)
        thumbnails = await many.results()
    assert data == same and [each.url for each in thumbnails] == urls
    print(data, *sorted({each.node for each in thumbnails}))

if __name__ == "__main__":
    asyncio.run(main())
"""
NODE = ("--name", "box", "--cpu", 2000, "--memory-mb", 8000)


class Project(Cluster):
    def __init__(self, store, directory):
        super().__init__(store, directory)
        (directory / "tasks.py").write_text(MODULE)

    async def rota(self, *arguments):
        """The process, and the first thing that it tells."""
        env = {"PYTHONPATH": str(self.directory)}
        process = await self.python("-m", "rota", *arguments, "--json", env=env)
        line = await process.stdout.readline()
        assert line, self.complaints()
        return process, json.loads(line)

    async def run(self, store, **env):
        program = await self.python(self.directory / "tasks.py", env={"STORE": store, **env})
        async with asyncio.timeout(180):
            return (await program.communicate())[0].decode()

    async def end(self, *processes):
        for process in processes:
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0
        assert self.complaints() == ""
        async with History(self.store) as history:
            assert (await history.verify(strict=True)).ok


@pytest.mark.slow
async def test_it_runs_alone_and_then_under_a_server_on_the_same_file(tmp_path):
    async with Project(tmp_path / "work.db", tmp_path) as project:
        assert (await project.run(project.store)).startswith("b'a.png at 200' ")
        server, told = await project.rota(
            "serve", project.store, "--port", 0, "--app", "tasks:app", *NODE
        )
        assert told["node"]["cpu"] == 2000
        assert await project.run(told["url"], NO_WORKER="1") == "b'a.png at 200' box\n"
        await project.end(server)


@pytest.mark.slow
@pytest.mark.parametrize("through", ["server", "database"])
async def test_two_workers_on_postgres_split_their_machine(tmp_path, postgres_url, through):  # noqa: F811
    async with Project(postgres_url, tmp_path) as project:
        server, told = await project.rota("serve", postgres_url, "--port", 0)
        store = told["url"] if through == "server" else postgres_url
        command = ("worker", "tasks:app", "--store", store, *NODE)
        (first, _), (second, offer) = await project.rota(*command), await project.rota(*command)
        assert (offer["node"]["name"], offer["node"]["cpu"]) == ("box-2", 1000)
        assert await project.run(told["url"], NO_WORKER="1") == "b'a.png at 200' box box-2\n"
        await project.end(first, second, server)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["no_such_module:app"], "cannot be loaded: ModuleNotFoundError"),
        (["json:loads"], "is a function, and not Rota's App"),
        (["tests/functions/test_processes.py"], "the app has no store"),
        (["tests.functions.test_processes:app", "--store", ":memory:"], "no other process"),
    ],
)
def test_a_worker_says_what_is_missing(arguments, complaint, capsys, monkeypatch):
    monkeypatch.delenv("ROTA_ADDR", raising=False)
    assert main(["worker", *arguments]) == 2
    assert complaint in capsys.readouterr().err
