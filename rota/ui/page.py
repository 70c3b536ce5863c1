"""The page and its files. They hold no data, so they need no token."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from litestar import Request, Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

# Scripts and styles come from files alone, and no script can turn a string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer"}
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}


@get("/", opt={"public": True})
async def page(request: Request[Any, Any, Any]) -> Response[bytes]:
    # Its addresses are relative, so under a prefix its own must end in a slash.
    asked = (request.scope.get("raw_path") or b"/").partition(b"?")[0]
    if not asked.endswith(b"/"):
        location = f"./{quote(asked.rpartition(b'/')[2], safe='%')}/"
        return Response(b"", status_code=307, headers={"Location": location})
    return _file("index.html")


@get("/ui/static/{name:str}", opt={"public": True})
async def static(name: FromPath[str]) -> Response[bytes]:
    if name not in _contents():
        raise NotFoundException
    return _file(name)


def _file(name: str) -> Response[bytes]:
    media_type = _MEDIA_TYPES[PurePath(name).suffix]
    return Response(_contents()[name], media_type=media_type, headers=_HEADERS)


@cache
def _contents() -> dict[str, bytes]:
    found = files("rota.ui").joinpath("static").iterdir()
    return {each.name: each.read_bytes() for each in found if each.name.endswith((*_MEDIA_TYPES,))}
