"""Which of a URL's hosts to connect to. All else in the URL is left to libpq."""

import ipaddress
import math
import os
import random
import socket
from urllib.parse import unquote, unquote_plus

import anyio
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from rota.eventstore.errors import StoreError
from rota.eventstore.postgres.connection import Connection
from rota.eventstore.tasks import in_thread

Parameters = dict[str, str]

_OF_EACH_HOST = ("host", "hostaddr", "port")
_ALIASES = {"database": "dbname", "ssl": "sslmode"}
_LIBPQ = {each.keyword.decode(): each.envvar for each in psycopg.pq.Conninfo.get_defaults()}


class Hosts:
    """All of a store's connections go to the `current` host, so that they see one log."""

    def __init__(self, url: str, name: str, *, timeout: float, read_only: bool) -> None:
        self._timeout = timeout
        try:
            self._common = given = _parameters(url)
            self._hosts = _split_hosts(given)
        except (psycopg.Error, ValueError):
            # The parser's own message may quote a piece of the password.
            cause = "the URL has a malformed part; percent-encode any special characters"
            raise StoreError(f"{name}: {cause}") from None
        if _setting(given, "load_balance_hosts") == "random":
            random.shuffle(self._hosts)
        given["connect_timeout"] = _setting(given, "connect_timeout") or str(math.ceil(timeout))
        given["client_encoding"] = "UTF8"
        given.setdefault("fallback_application_name", "rota")
        self._kinds = _kinds(_setting(given, "target_session_attrs"), read_only, len(self._hosts))
        self.current = 0
        self.keep_sessions = False  # they are poolers, and were seen to give real sessions

    def pass_over(self, number: int) -> None:
        """That host has fallen silent, so try the others first."""
        if number == self.current:
            self.current = (number + 1) % len(self._hosts)

    async def connect(self) -> tuple[int, Connection]:
        """To the first host that suits, beginning with the current one. With its number."""
        count, causes = len(self._hosts), {}
        order = [(self.current + step) % count for step in range(count)]
        for kind in self._kinds:
            for number in order:
                try:
                    host = await self._resolved(self._hosts[number])
                    parameters = self._common | host | {"target_session_attrs": kind}
                    driver = await psycopg.AsyncConnection.connect(
                        make_conninfo("", **parameters), autocommit=True
                    )
                except (psycopg.OperationalError, OSError, UnicodeError) as error:
                    causes[number] = " ".join(str(error).split()) or "its name was not resolved"
                else:
                    self.current = number
                    return number, Connection(driver)
        raise psycopg.OperationalError("; ".join(causes.values()))

    async def _resolved(self, host: Parameters) -> Parameters:
        """psycopg would look the name up in the loop's executor, which the host may have filled."""
        name = host.get("host", "")
        if host.get("hostaddr") or not name or name.startswith(("/", "@")) or _is_address(name):
            return host
        with anyio.fail_after(self._timeout):
            found = await in_thread(
                socket.getaddrinfo, name, None, 0, socket.SOCK_STREAM, abandon=True
            )
        addresses = [str(each[4][0]) for each in found]
        return host | {"host": ",".join([name] * len(found)), "hostaddr": ",".join(addresses)}


def _parameters(url: str) -> Parameters:
    """One that libpq does not know is a setting of the server, such as `statement_timeout`."""
    place, _, query = url.partition("?")
    given, settings = {key: str(value) for key, value in conninfo_to_dict(place).items()}, []
    for pair in filter(None, query.split("&")):
        key, value = pair.split("=", 1)
        key = _ALIASES.get(key, unquote(key))
        if key == "options":
            settings.append(unquote_plus(value))
        elif key in _LIBPQ:
            given[key] = "require" if pair == "ssl=true" else unquote(value)
        else:
            setting = f"--{key}={unquote_plus(value)}"
            settings.append(setting.replace("\\", "\\\\").replace(" ", "\\ "))
    return given | {"options": " ".join(settings)} if settings else given


def _setting(given: Parameters, key: str) -> str:
    variable = _LIBPQ.get(key)
    return given.get(key) or (os.environ.get(variable.decode(), "") if variable else "")


def _split_hosts(given: Parameters) -> list[Parameters]:
    lists = {key: text.split(",") for key in _OF_EACH_HOST if (text := _setting(given, key))}
    if len(lists.get("port", ())) == 1:  # it is that of all hosts
        lists["port"] *= max(map(len, lists.values()))
    hosts = zip(*lists.values(), strict=True)
    return [dict(zip(lists, host, strict=True)) for host in hosts] or [{}]


def _kinds(asked: str, read_only: bool, hosts: int) -> list[str]:
    """The kinds of server to look for, best first. A standby cannot write, and may lag."""
    if not read_only:
        return ["read-write"]
    if asked == "prefer-standby":
        return ["standby", "any"]
    return [asked] if asked else ["primary", "any"] if hosts > 1 else ["any"]


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
