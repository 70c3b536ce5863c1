"""Where a cluster's servers are, and how to speak to them. It needs only the standard library."""

import os
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from rota.projections.errors import InvalidInputError

# A client names its release, so that a newer server can answer in terms that it knows.
RELEASE_HEADER, RELEASE = "Rota-Release", "2"

_BEARER = re.compile(r"[A-Za-z0-9._~+/-]+=*")


class PlainTokenWarning(UserWarning):
    """A token is about to cross a network unencrypted."""


class Address:
    def __init__(
        self,
        url: str | Sequence[str],
        token: str | None = None,
        ca_cert: str | os.PathLike[str] | None = None,
    ) -> None:
        several = url if isinstance(url, list | tuple) and url else [url]
        self.urls = [_checked_url(str(each)) for each in several]
        self.headers = {RELEASE_HEADER: RELEASE}
        if token is not None:
            self.headers["Authorization"] = f"Bearer {check_secret(token, 'the token')}"
        self._ca_cert = ca_cert

    def exposures(self) -> list[str]:
        """A warning for each server that would get the token in the clear."""
        return [
            f"the token goes to {url} unencrypted; beyond loopback, use https://"
            for url in self.urls
            if "Authorization" in self.headers and url.startswith("http:") and not is_loopback(url)
        ]

    def tls(self) -> ssl.SSLContext:
        """It trusts the given CA alone, or else those that httpx does."""
        if all(url.startswith("http:") for url in self.urls):
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the CAs takes a while
        file = self._ca_cert or os.environ.get("SSL_CERT_FILE")
        if not file and (folder := os.environ.get("SSL_CERT_DIR")):
            return ssl.create_default_context(capath=folder)
        if not file:
            import certifi  # it comes with httpx

            file = certifi.where()
        try:
            return ssl.create_default_context(cafile=file)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
            message = f"the CA file {file} cannot be used: {cause or error.strerror}"
            raise InvalidInputError(message) from None


def check_secret(secret: object, what: str) -> str:
    """The secret, if a header can carry it. The message never quotes it."""
    if not isinstance(secret, str) or not _BEARER.fullmatch(secret):
        raise InvalidInputError(f"{what} must be text made of letters, digits and -._~+/")
    return secret


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def no_answer(url: str, error: BaseException) -> str:
    """What went wrong. HTTP libraries bury it under errors of their own."""
    cause = "the connection was closed"
    if url.startswith("http:"):
        cause += " (it has stopped, or expects https://)"
    for each in causes(error):
        if isinstance(each, ssl.SSLCertVerificationError):
            return f"the certificate of {url} is not trusted: {each.verify_message}"
        if isinstance(each, ssl.SSLError) and "VERSION_NUMBER" in str(each):
            cause = "it does not speak TLS; try http://"
        elif isinstance(each, TimeoutError):
            cause = "it stayed silent for too long"
        elif isinstance(each, ConnectionResetError | BrokenPipeError | ssl.SSLWantReadError):
            continue
        elif isinstance(each, OSError) and each.errno and not isinstance(each, ssl.SSLError):
            cause = os.strerror(each.errno) if each.errno > 0 else str(each.strerror)
        elif isinstance(each, UnicodeError | ssl.SSLError) or "Proxy" in type(each).__name__:
            cause = str(each)
    return f"no answer from {url}: {cause}"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _checked_url(text: str) -> str:
    """A refused URL is not quoted, since it may hold a password."""
    try:
        url = urlsplit(text)
        is_whole = url.hostname and url.port != 0 and text.isprintable() and " " not in url.netloc
    except ValueError:
        is_whole = False
    if not is_whole or url.scheme not in ("http", "https"):
        raise InvalidInputError("a server's URL looks like http://HOST:PORT or https://HOST/PREFIX")
    if "@" in url.netloc or url.query or url.fragment:
        raise InvalidInputError("a server's URL takes no user, password, query or fragment")
    return url.geturl().rstrip("/")
