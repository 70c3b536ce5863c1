"""One blocking GET, for commands that are over sooner than httpx and asyncio take to import."""

import json
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from rota.client.address import Address, is_loopback, no_answer
from rota.eventstore.errors import StoreError

_TIMEOUT_SECONDS = 30


def glance(address: Address, route: str, query: Mapping[str, Any]) -> Any:
    """The JSON from the first server that answers, which is then the first to be asked again."""
    given = urlencode({name: value for name, value in query.items() if value is not None}, True)
    failures = []
    for url in list(address.urls):
        try:
            return _get(address, url, f"/{route}?{given}")
        except StoreError as error:
            failures.append(str(error))
            address.urls.append(address.urls.pop(0))
    raise StoreError("; ".join(failures))


def _get(address: Address, url: str, path: str) -> Any:
    opener = OpenerDirector()  # the default one would follow a redirect, and take the token along
    proxies = ProxyHandler({} if is_loopback(url) else None)
    for handler in (proxies, HTTPHandler(), HTTPSHandler(context=address.tls())):
        opener.add_handler(handler)
    parts = urlsplit(url)
    base = parts._replace(path=quote(parts.path, safe="/%")).geturl()
    try:
        request = Request(base + path, headers=address.headers)
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, HTTPException, UnicodeError) as error:
        raise StoreError(no_answer(url, error)) from error
    if response.status == 200:
        with suppress(ValueError):
            return json.loads(content)
    from rota.client.errors import refusal

    raise refusal(url, response.status, response.reason, content)
