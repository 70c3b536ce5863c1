"""How the command line reaches a server: its URLs, its CA, and the token for it."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, gettempdir
from typing import Any
from urllib.parse import urlsplit

from rota.cli.output import warn
from rota.projections.errors import InvalidInputError

TOKEN, CA_CERT = "ROTA_TOKEN", "ROTA_CA_CERT"
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def is_url(store: str) -> bool:
    """It refuses a bare HOST:PORT, which would otherwise become a new file of that name."""
    if re.fullmatch(r"[\w.-]+:[0-9]{1,5}", store) and not os.path.exists(store):
        raise InvalidInputError(f"there is no file {store}; for a server, write http://{store}")
    return store.lower().startswith(("http://", "https://"))


def server_urls(store: str) -> list[str]:
    from rota.client.address import Address

    return Address([each.strip() for each in store.split(",")]).urls


def server_settings(store: str, ca_cert: str | None = None) -> dict[str, Any]:
    """The arguments of a `Client` for a URL, or for several that are joined by commas."""
    from rota.client.address import Address, PlainTokenWarning

    urls = server_urls(store)
    token = os.environ.get(TOKEN, "").strip() or None
    if token is None and (found := _local_server(urls[0])):
        urls, token = [found[0]], found[1]  # no other server would know it
    for exposure in Address(urls, token).exposures():
        warn(exposure)
    warnings.simplefilter("ignore", PlainTokenWarning)
    return {"url": urls, "token": token, "ca_cert": ca_cert or os.environ.get(CA_CERT) or None}


@contextmanager
def leaving_token(secret: str, host: str, port: int) -> Iterator[Path]:
    """In a file that only this user can read, since a server's output often ends up in a log."""
    host = _LOOPBACK.get(host, host)
    try:
        for stale in _token_files(host, port):  # the port is this server's now
            stale.unlink(missing_ok=True)
        with NamedTemporaryFile("w", prefix=_prefix(host, port), delete=False) as file:
            file.write(secret)
    except OSError as error:
        cause = f"cannot keep a new token in a file ({error.strerror}); set ${TOKEN}"
        raise InvalidInputError(cause) from error
    try:
        yield Path(file.name)
    finally:
        Path(file.name).unlink(missing_ok=True)


def _local_server(url: str) -> tuple[str, str] | None:
    """The URL and the token of a server that this user runs on loopback."""
    from rota.client.address import is_loopback

    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or {"http": 80, "https": 443}[parts.scheme]
    for address in ("127.0.0.1", "::1") if host == "localhost" else (_LOOPBACK.get(host, host),):
        # Another user may listen on the other address of `localhost`. TLS would notice that.
        netloc = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        exact = parts._replace(netloc=netloc).geturl()
        for file in _token_files(address, port) if is_loopback(exact) else ():
            with suppress(FileNotFoundError):
                return exact if parts.scheme == "http" else url, file.read_text()
    return None


def _token_files(host: str, port: int) -> Iterator[Path]:
    """Anyone can put a file in the temporary folder, so only this user's own count."""
    for path in Path(gettempdir()).glob(f"{_prefix(host, port)}*"):
        with suppress(FileNotFoundError):
            if not hasattr(os, "getuid") or path.lstat().st_uid == os.getuid():
                yield path


def _prefix(host: str, port: int) -> str:
    return f"rota-token-{host.replace(':', '_')}-{port}-"
