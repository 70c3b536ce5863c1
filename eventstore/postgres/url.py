"""Naming a database in messages without giving its password away."""

import re

from rota.eventstore.errors import StoreError

SCHEMES = ("postgresql://", "postgres://")

_HOST = r"(?:\[[^\]@/?#]*\]|[^:,@/?#\[\]]*)(?::\d*)?"
_URL = re.compile(
    rf"postgres(?:ql)?://(?:[^@/?#]*@)?(?P<place>{_HOST}(?:,{_HOST})*(?:/[^@?#]*)?)(?P<query>\?[^#]*)?"
)


def public_name(url: str) -> str:
    """The URL without its user, password and options.

    A URL is refused if a part of its password could be taken for a host or a database, since
    the errors of the driver and of the server quote those.
    """
    parts = _URL.fullmatch(url)
    if parts is None or ("@" in (parts["query"] or "") and "/" not in parts["place"]):
        raise StoreError(
            "the PostgreSQL URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE; "
            "inside a part, write @ / ? # as %40 %2F %3F %23"
        )
    return f"postgresql://{parts['place']}"
