"""Nomad's HTTP API, of which the recorder only ever reads."""

import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path
from time import monotonic
from typing import Any, Self
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Raw

from rota.eventstore import RotaError
from rota.projections.errors import InvalidInputError, shown
from rota.recorder.nomad import Object, Topic

ALL = "*"
STREAM_ACL = "node:read, and read-job in each namespace that is recorded"
_ACL = {
    "nodes": "node:read",
    "node": "node:read",
    "jobs": "list-jobs and read-job",
    "event": STREAM_ACL,
}
_LIST_SECONDS = 120
_SILENCE_SECONDS = 45  # a heartbeat comes every 30
_decode_rows = msgspec.json.Decoder(list[Raw] | None).decode


class UnreachableError(RotaError):
    """Nomad gives no useful answer now, and may later."""


class DeniedError(RotaError):
    """Nomad refuses the token."""


class Api:
    """`settings` are the `NOMAD_` variables of Nomad's own commands."""

    def __init__(self, address: str, settings: Mapping[str, str]) -> None:
        url = _url(address)
        self.address = str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        self.namespace = settings.get("NOMAD_NAMESPACE") or ALL
        self._token = settings.get("NOMAD_TOKEN", "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise InvalidInputError("NOMAD_TOKEN holds characters that no token has")
        user, _, password = settings.get("NOMAD_HTTP_AUTH", "").partition(":")
        user, password = (url.username, url.password) if url.username else (user, password)
        region, name = settings.get("NOMAD_REGION"), settings.get("NOMAD_TLS_SERVER_NAME")
        self._extensions = {"sni_hostname": name} if name else {}
        self._http = httpx.AsyncClient(
            base_url=f"{self.address}/v1/",
            headers={"X-Nomad-Token": self._token} if self._token else {},
            auth=(user, password) if user else None,
            params={"region": region} if region else {},
            verify=_tls(settings) if url.scheme == "https" else False,
            timeout=httpx.Timeout(_LIST_SECONDS, connect=10),
            trust_env=False,
        )
        self._date: tuple[datetime, float] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    def now(self) -> datetime | None:
        """By Nomad's clock, and never ahead of it."""
        return self._date and self._date[0] + timedelta(seconds=monotonic() - self._date[1])

    async def namespaces(self) -> set[str]:
        """Those that a new subscription would cover."""
        if self.namespace != ALL:
            return {self.namespace}
        response = await self._get("namespaces", missing_ok=True)
        with self._translating():
            return {str(each["Name"]) for each in response.json() or ()} if response else set()

    async def list(self, topic: Topic, **options: Any) -> tuple[list[Raw], int]:
        """A summary of each object, and the index of the last write to any."""
        options |= {"task_states": "false"} if topic is Topic.ALLOCATION else {}
        response = await self._get(f"{topic.lower()}s", namespace=self.namespace, **options)
        with self._translating():
            assert response is not None
            index = int(response.headers.get("X-Nomad-Index", 0))
            return _decode_rows(response.content) or [], index

    async def fetch(self, summary: Object) -> Raw | None:
        """The whole object, unless it has gone meanwhile."""
        path = f"{summary.topic.lower()}/{quote(summary.id, safe='')}"
        response = await self._get(path, missing_ok=True, namespace=summary.namespace)
        return None if response is None else Raw(response.content)

    @asynccontextmanager
    async def stream(self, index: int) -> AsyncIterator[AsyncIterator[bytes]]:
        """From that index, or from the oldest frame that Nomad still has."""
        with self._translating():
            async with self._http.stream(
                "GET",
                "event/stream",
                params={"topic": list(Topic), "namespace": self.namespace, "index": index},
                headers={"Accept-Encoding": "identity"},
                timeout=httpx.Timeout(_SILENCE_SECONDS, connect=10),
                extensions=self._extensions,
            ) as response:
                await self._check(response, "event/stream")
                yield self._pieces(response)

    async def _pieces(self, response: httpx.Response) -> AsyncIterator[bytes]:
        with suppress(httpx.HTTPError):  # however it ends, what came before is good
            async for piece in response.aiter_bytes():
                yield piece

    async def _get(
        self, path: str, *, missing_ok: bool = False, **options: Any
    ) -> httpx.Response | None:
        with self._translating():
            response = await self._http.get(path, params=options, extensions=self._extensions)
            if missing_ok and response.status_code == httpx.codes.NOT_FOUND:
                return None
            await self._check(response, path)
            return response

    async def _check(self, response: httpx.Response, path: str) -> None:
        with suppress(ValueError):
            self._date = parsedate_to_datetime(response.headers.get("Date", "")), monotonic()
        if response.status_code == httpx.codes.OK:
            return
        said = (await response.aread()).decode(errors="replace").strip()
        said = said.replace(self._token, "<token>") if self._token else said
        answer = f"{self.address} answered /v1/{path} with {response.status_code} {shown(said)}"
        if response.status_code in (401, 403) or "Permission denied" in said:
            needs = _ACL.get(path.partition("/")[0], "read-job")
            who = "the token in NOMAD_TOKEN needs" if self._token else "set NOMAD_TOKEN to one with"
            raise DeniedError(f"{answer}; {who} {needs}")
        raise UnreachableError(answer)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise UnreachableError(f"cannot reach Nomad at {self.address}: {cause}") from None
        except (ValueError, TypeError, KeyError):
            raise UnreachableError(f"{self.address} does not answer as Nomad does") from None


def _url(address: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(address)).scheme in ("http", "https") and url.host:
            return url
    raise InvalidInputError("Nomad's address must be like http://127.0.0.1:4646")


def _tls(settings: Mapping[str, str]) -> ssl.SSLContext:
    blamed = "NOMAD_CACERT or NOMAD_CAPATH"
    try:
        context = ssl.create_default_context(cafile=settings.get("NOMAD_CACERT") or None)
        if folder := settings.get("NOMAD_CAPATH"):
            # OpenSSL's own `capath` wants files that are named by their hashes.
            for file in filter(Path.is_file, sorted(Path(folder).iterdir())):
                context.load_verify_locations(file)
        blamed = "NOMAD_CLIENT_CERT or NOMAD_CLIENT_KEY"
        if certificate := settings.get("NOMAD_CLIENT_CERT"):
            context.load_cert_chain(certificate, settings.get("NOMAD_CLIENT_KEY") or None)
    except OSError as error:
        raise InvalidInputError(f"{blamed} cannot be used: {error}") from None
    # The certificates that `nomad tls` makes lack extensions that strict checking asks for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.get("NOMAD_SKIP_VERIFY", "").lower() in ("1", "t", "true"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
