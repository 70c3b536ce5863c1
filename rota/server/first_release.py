"""Answers for a client of the first release, which refuses all that it does not know.

`first_release.json` describes what that client reads, and never changes. `routes` names each
answer's type. In `structs` a field names the type of its value, or of the items of its list, with
`{}` in front for a mapping, and is empty for plain data. A struct with `*` takes any other field.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib.resources import files
from typing import Any

import msgspec

from rota.agent.runner import OWNER
from rota.client.address import RELEASE_HEADER
from rota.projections.model.node_state import NodeState
from rota.projections.model.nodes import Node
from rota.projections.model.resources import DISK, POOLED

Send = Callable[[Any], Awaitable[None]]

# For each enum, the values that came later, and the old one that comes closest to each.
SUBSTITUTES: Mapping[str, Mapping[str, str]] = {
    "DeploymentReason": {
        "redacted": "superseded",
        "given_up": "job_stopped",
        "unstated": "superseded",
    },
    "NodeCause": dict.fromkeys(("initializing", "unstated"), "requested"),
    "Check": {
        **{each.misfit.check: "devices" for each in POOLED[POOLED.index(DISK) + 1 :]},
        **dict.fromkeys(("max_running", "concurrency"), "queue_limit"),
        "old_agent": "driver",
        "held_for_job": "held_for_gang",
        "reported": "filter",
    },
    "Origin": dict.fromkeys(("retry", "revival"), "submit"),
    "Reason": {
        **dict.fromkeys(("time_limit", "out_of_memory", "memory_exceeds_nodes"), "task_failed"),
        **dict.fromkeys(
            ("max_failures", "dependency_failed", "expired", "given_up"), "job_stopped"
        ),
        **dict.fromkeys(("retried", "not_needed", "migrated", "deleted", "unstated"), "requested"),
    },
    "Trigger": {
        "patience": "gang-patience",
        "fair-share": "queued-allocs",
        **dict.fromkeys(("dependencies-met", "start-time", "retry"), "job-register"),
        **dict.fromkeys(("job-deregister", "max-plan-attempts", "unstated"), "requested"),
    },
    "Verdict": {"fail": "disabled", "outgrown": "exhausted"},
}

PINNED = msgspec.json.decode(files(__package__).joinpath("first_release.json").read_bytes())
_STRUCTS: Mapping[str, Mapping[str, str]] = PINNED["structs"]
_NESTED = {name: [each for each in fields.items() if each[1]] for name, fields in _STRUCTS.items()}
_RELEASE_HEADER = RELEASE_HEADER.lower().encode()


def fit_answer(send: Send, path: str, headers: Iterable[tuple[bytes, bytes]]) -> Send:
    """`send` itself, unless the request is that client's."""
    kind = PINNED["routes"].get(path)
    return _Fitting(send, kind).send if kind and _is_its_client(dict(headers)) else send


def noting_release(node: Node, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> Node:
    """The node to register. That client always sends `key`, which a script seldom does."""
    given = dict(headers)
    if _is_its_client(given) and (_RELEASE_HEADER in given or "key" in json.loads(body)):
        return msgspec.structs.replace(node, agent_release=1)
    return node


def unnoted_node(node: NodeState | None, headers: Iterable[tuple[bytes, bytes]]) -> Node | None:
    """The node to register again, if this is its old agent, which an old server had registered."""
    if node is None or node.spec.agent_release or OWNER not in node.annotations:
        return None
    is_old = _is_its_client(dict(headers))
    return msgspec.structs.replace(node.spec, agent_release=1) if is_old else None


def _is_its_client(headers: Mapping[bytes, bytes]) -> bool:
    """It names no release, but neither do curl and browsers. Its user agent tells it from those."""
    is_httpx = headers.get(b"user-agent", b"").startswith(b"python-httpx/")
    return headers.get(_RELEASE_HEADER, b"1" if is_httpx else None) == b"1"


class _Fitting:
    """It relies on an answer coming in one piece, and a stream in whole messages."""

    def __init__(self, send: Send, kind: str) -> None:
        self._send, self._kind = send, kind
        self._start: dict[str, Any] = {}

    async def send(self, message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            self._start = message
            if message["status"] == 200 and self._kind != "Record":
                return  # until the length is known
        elif self._start["status"] == 200 and self._kind == "Record":
            message["body"] = b"".join(map(_line, message["body"].splitlines(keepends=True)))
        elif self._start["status"] == 200:
            message["body"] = body = _fitted_json(message["body"], self._kind)
            headers = [each for each in self._start["headers"] if each[0] != b"content-length"]
            await self._send(
                self._start | {"headers": [*headers, (b"content-length", b"%d" % len(body))]}
            )
        await self._send(message)


def _line(line: bytes) -> bytes:
    """A message that loses its data keeps its id, which moves the reader on."""
    if not line.startswith(b"data: "):
        return line
    records = _fitted([msgspec.json.decode(line[6:])], "Record")
    return b"data: %b\n" % msgspec.json.encode(records[0]) if records else b""


def _fitted_json(content: bytes, kind: str) -> bytes:
    return msgspec.json.encode(_fitted(msgspec.json.decode(content), kind))


def _fitted(data: Any, kind: str) -> Any:
    if isinstance(data, str):
        return SUBSTITUTES[kind].get(data, data) if kind in SUBSTITUTES else data
    if isinstance(data, list):
        known = [e for e in data if e["type"] in PINNED["events"]] if kind == "Record" else data
        return [_fitted(each, kind) for each in known]
    if not isinstance(data, dict):
        return data
    if kind.startswith("{}"):
        return {key: _fitted(each, kind[2:]) for key, each in data.items()}
    fields = _STRUCTS[kind := data["type"] if kind == "Event" else kind]
    if "*" not in fields and not data.keys() <= fields.keys():
        data = {name: value for name, value in data.items() if name in fields}
    for name, inner in _NESTED[kind]:
        if name in data:
            data[name] = _fitted(data[name], inner)
    return data
