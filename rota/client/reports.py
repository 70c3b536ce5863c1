"""Reports that are made in the same turn of the loop travel in one request."""

import asyncio
from typing import Any

import msgspec

from rota.client import wire
from rota.client.connection import Connection
from rota.client.decoding import decode
from rota.client.errors import Answer, UnreachableError, from_problem
from rota.eventstore import RotaError, StoreError
from rota.projections.model.receipts import Receipt

_LARGEST_SHARING = 8192  # bytes, so that a full request stays well within a server's limit
# None means that the report had no effect, and is to be sent alone.
_Awaited = asyncio.Future[Receipt | RotaError | None]


class Reports:
    """The first caller of a turn sends for all, so the client needs no task of its own."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._boarding: list[tuple[bytes, _Awaited]] | None = None

    async def send(self, body: dict[str, Any]) -> Receipt:
        encoded = msgspec.json.encode(body)
        answer = await self._share(encoded) if len(encoded) <= _LARGEST_SHARING else None
        if isinstance(answer, RotaError):
            raise answer
        return answer or decode(await self._connection.post("v1/report", body), Receipt)

    async def _share(self, encoded: bytes) -> Receipt | RotaError | None:
        own: _Awaited = asyncio.get_running_loop().create_future()
        if self._boarding is not None and len(self._boarding) < wire.MOST_REPORTS:
            self._boarding.append((encoded, own))
            return await own
        party = self._boarding = [(encoded, own)]
        answers: list[Receipt | RotaError | None] = [None] * wire.MOST_REPORTS
        try:
            try:
                await asyncio.sleep(0)
            finally:
                if self._boarding is party:
                    self._boarding = None
            if len(party) > 1:
                answers = [UnreachableError("the request was cancelled by another") for _ in party]
                answers = await self._post([each for each, _ in party])
        finally:
            for (_, awaited), answer in zip(party, answers, strict=False):
                if not awaited.done():
                    awaited.set_result(answer)
        return own.result()

    async def _post(self, reports: list[bytes]) -> list[Receipt | RotaError | None]:
        try:
            body = {"reports": list(map(msgspec.Raw, reports))}
            answers = decode(await self._connection.post("v1/reports", body), list[Answer])
        except StoreError as error:
            return [type(error)(str(error)) for _ in reports]
        except RotaError:  # such as an older server's, which has no such route
            return [None] * len(reports)
        return [from_problem(each.error) if each.error else each.receipt for each in answers]
