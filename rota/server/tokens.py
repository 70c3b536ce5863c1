"""Who may call: roles, tokens, and the file that lists them."""

import hashlib
import hmac
import secrets
import tomllib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from rota.client.address import check_secret
from rota.projections.errors import InvalidInputError
from rota.scheduler.validation.plain_data import validate_name

_SHORTEST_SECRET = 16
_TOKEN_FIELDS = {"secret", "role", "node", "queues"}


class Role(StrEnum):
    """What a caller may do."""

    READ = "read"
    """Read states, the log, explanations, usage and metrics. It gets digests, never attachments."""
    SUBMIT = "submit"
    """That, and submit, change and read the secrets of the jobs in its `queues`."""
    AGENT = "agent"
    """Act for its own node and the allocations there. It can undo only its own cordon, and annotate
    only under names that start with `rota/agent`.
    """
    ADMIN = "admin"
    """Everything."""


@dataclass(frozen=True, init=False)
class Caller:
    """Who is calling, as a guard tells it."""

    name: str
    """The actor of the events that it causes."""
    role: Role
    """What it may do."""
    node: str | None
    """The node that an agent acts for. The default is its name."""
    queues: tuple[str, ...]
    """Those whose jobs the role `submit` may submit, change and read the secrets of."""

    def __init__(
        self, name: str, *, role: str, node: str | None = None, queues: Collection[str] = ()
    ) -> None:
        name = validate_name(name, what="a token's name")
        if role not in list(Role):
            raise InvalidInputError(f"the role of {name!r} must be one of {', '.join(Role)}")
        if role == Role.AGENT:
            node = validate_name(name if node is None else node, what=f"the node of {name!r}")
        elif node is not None:
            raise InvalidInputError(f"{name!r} has a node, which only the role agent takes")
        if not isinstance(queues, list | tuple | set | frozenset):
            raise InvalidInputError(f"the queues of {name!r} must be a list of names")
        if role == Role.SUBMIT and not queues:
            raise InvalidInputError(f"{name!r} has the role submit, which needs a list of queues")
        if role != Role.SUBMIT and queues:
            raise InvalidInputError(f"{name!r} has queues, which only the role submit takes")
        own = sorted({validate_name(each, what=f"a queue of {name!r}") for each in queues})
        values = {"name": name, "role": Role(role), "node": node, "queues": tuple(own)}
        for field, value in values.items():
            object.__setattr__(self, field, value)


class Token:
    """A caller, and the secret that proves it. Only the secret's hash is kept.

    The secret has at least 16 characters, from letters, digits and `-._~+/`. The other arguments
    are those of `Caller`.
    """

    def __init__(
        self,
        name: str,
        secret: str,
        *,
        role: str,
        node: str | None = None,
        queues: Collection[str] = (),
    ) -> None:
        self._caller = Caller(name, role=role, node=node, queues=queues)
        what = f"the secret of {name!r}"
        if len(check_secret(secret, what)) < _SHORTEST_SECRET:
            raise InvalidInputError(f"{what} must have at least {_SHORTEST_SECRET} characters")
        self._hash = _hash(secret)

    def __iter__(self) -> Iterator[Any]:
        """It unpacks into the secret's hash and the caller."""
        return iter((self._hash, self._caller))

    def __repr__(self) -> str:
        return f"<Token {self._caller.name!r}: {self._caller.role}>"


class Keyring:
    """Several tokens may share a name, so that a secret can be replaced without a gap."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self._callers: dict[bytes, Caller] = {}
        for token in tokens:
            if not isinstance(token, Token):
                raise InvalidInputError("tokens must be a list of Token(name, secret, role=...)")
            digest, caller = token
            if (other := self._callers.get(digest)) is not None:
                raise InvalidInputError(
                    f"the tokens {other.name!r} and {caller.name!r} have the same secret"
                )
            self._callers[digest] = caller

    def __len__(self) -> int:
        return len(self._callers)

    def find(self, secret: str) -> Caller | None:
        """Hashes of one length are compared, all of them, so the time taken tells nothing."""
        given = _hash(secret)
        found = [who for known, who in self._callers.items() if hmac.compare_digest(known, given)]
        return found[0] if found else None


def new_secret() -> str:
    return secrets.token_hex(24)


def load_tokens(path: Path) -> list[Token]:
    """A TOML file with a table for each token. No message quotes a value from it."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tokens = [_token(name, table) for name, table in tables.items()]
        if not Keyring(tokens):
            raise InvalidInputError("holds no token")
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path}: is not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, InvalidInputError) as error:
        raise InvalidInputError(f"{path}: {error}") from None
    return tokens


def _token(name: str, table: object) -> Token:
    if not isinstance(table, dict) or not {"secret", "role"} <= table.keys() <= _TOKEN_FIELDS:
        raise InvalidInputError(
            f"{name!r} must be a table of secret, role and optionally node or queues "
            '(a name with a dot needs quotes, as in ["n1.example"])'
        )
    return Token(name, **table)


def _hash(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
