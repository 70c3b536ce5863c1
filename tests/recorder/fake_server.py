"""A `FakeNomad` behind HTTP on loopback, with the stream's silent habits."""

import asyncio
import json
from contextlib import suppress
from urllib.parse import parse_qs, unquote, urlsplit

from tests.recorder.fake_nomad import public

_LEFT_OUT_OF_LISTS = ("TaskGroups", "PreviousAllocation", "Metrics", "NodeResources", "TaskStates")


class FakeServer:
    def __init__(self, nomad, tls=None):
        self.nomad, self._tls = nomad, tls
        self.namespaces = {"default"}
        self.oldest = 0  # frames before this index have left the buffer
        self.denied = ()  # the starts of paths
        self.is_down = self.is_mute = False
        self.requests = []
        self.subscriptions = 0
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        port = self._server.sockets[0].getsockname()[1]
        self.address = f"{'https' if self._tls else 'http'}://127.0.0.1:{port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.hang_up()

    async def hang_up(self):
        for each in self._connections:
            each.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def forget_frames(self):
        self.oldest = self.nomad.index + 1

    async def _serve(self, reader, writer):
        self._connections.add(task := asyncio.current_task())
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while True:
                    head = (await reader.readuntil(b"\r\n\r\n")).decode()
                    self.requests.append(head)
                    url = urlsplit(head.split()[1])
                    query = {key: values[0] for key, values in parse_qs(url.query).items()}
                    await self._answer(url.path.removeprefix("/v1/"), query, reader, writer)
        finally:
            self._connections.discard(task)
            writer.close()

    async def _answer(self, path, query, reader, writer):
        status, body, index = 200, None, 1
        kind, _, id = path.partition("/")
        if self.is_down:
            status, body = 500, "No cluster leader"
        elif path.startswith(self.denied):
            status, body = 403, "Permission denied"
        elif path == "event/stream":
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            await self._stream(int(query["index"]), reader, writer)
        elif path == "namespaces":
            body = [{"Name": name} for name in self.namespaces]
        elif id:
            body = self._whole(kind.title(), query["namespace"], unquote(id))
            status = 200 if body else 404
        else:
            topic = kind.removesuffix("s").title()
            body = [self._summary(each) for each in self.nomad.tables[topic].values()]
            index = self.nomad.table_indexes[topic]
        content = json.dumps(body).encode()
        head = f"HTTP/1.1 {status} -\r\nX-Nomad-Index: {index}\r\nContent-Length: {len(content)}"
        writer.write(head.encode() + b"\r\n\r\n" + content)

    def _whole(self, topic, namespace, id):
        table = self.nomad.tables[topic]
        found = table.get((namespace, id)) or table.get((None, id))
        job = {"Job": self.nomad.versions[id]} if id in self.nomad.versions else {}
        return found and public(found) | job

    def _summary(self, stored):
        if stored["topic"] in ("Evaluation", "Deployment"):
            return public(stored)
        job = self.nomad.versions.get(stored["ID"])
        summary = {k: v for k, v in public(stored).items() if k not in _LEFT_OUT_OF_LISTS}
        return summary | ({"JobVersion": job["Version"]} if job else {})

    async def _stream(self, index, reader, writer):
        frames, namespaces = self.nomad.frames, {"", *self.namespaces}
        kept = [at for at, frame in enumerate(frames) if frame["Index"] >= self.oldest]
        wanted = [at for at in kept if frames[at]["Index"] >= index]
        sent = [*wanted, *kept[-1:], len(frames)][0]
        self.subscriptions += 1
        writer.write(b"" if self.is_mute else b"{}\n")
        while not reader.at_eof():
            for frame in () if self.is_mute else frames[sent:]:
                if events := [e for e in frame["Events"] if e["Namespace"] in namespaces]:
                    writer.write(self.nomad.stream([frame | {"Events": events}]))
            sent = len(frames)
            await asyncio.sleep(0.005)
