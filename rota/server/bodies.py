"""Reading requests' bodies, and answering those that fail."""

import logging
from codecs import BOM_UTF8
from typing import Any, TypeAlias, cast

import msgspec
from litestar import Request, Response
from litestar.datastructures import State
from litestar.exceptions import HTTPException, ValidationException

from rota.client.errors import Failure, Problem, to_problem
from rota.eventstore import RotaError
from rota.projections.errors import InvalidInputError
from rota.server.tokens import Caller

Call: TypeAlias = Request[Caller, Any, State]

_CODES = {
    400: "invalid_input",
    401: "unauthorized",
    403: "forbidden",
    404: "no_route",
    405: "no_route",
    413: "too_large",
    415: "invalid_input",
}

logger = logging.getLogger("rota")


class StrictRequest(Request[Caller, Any, State]):
    """Decodes a body straight into its handler's type, where Litestar would take "1" for 1."""

    async def body(self) -> bytes:
        # A page on another site cannot send this type unasked, which protects a host's cookies.
        if self.content_type[0].lower() != "application/json":
            raise HTTPException("the Content-Type must be application/json", status_code=415)
        try:
            body = await super().body()
        except HTTPException as error:
            if error.status_code != 413:
                raise InvalidInputError("the body was cut short") from error
            limit = self.route_handler.resolve_request_max_body_size()
            cause = f"the body is larger than the limit of {limit:,} bytes"
            raise HTTPException(cause, status_code=413) from None
        if not body:
            raise InvalidInputError("the body is empty, and must be a JSON object")
        return body

    async def json(self) -> Any:
        kind = cast(Any, self.route_handler.parsed_data_field).annotation
        try:
            return msgspec.json.decode((await self.body()).removeprefix(BOM_UTF8), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidInputError(f"the body cannot be used: {error}") from None
        except RecursionError:
            raise InvalidInputError("the body is nested too deeply") from None


def answer_failure(request: Call, error: Exception) -> Response[Failure]:
    headers = None
    if isinstance(error, RotaError):
        status, problem = to_problem(error)
    elif isinstance(error, HTTPException) and error.status_code < 500:
        status, headers = error.status_code, error.headers
        problem = Problem(_CODES.get(status, "refused"), _cause(error))
    else:
        logger.error("a request failed on an internal error", exc_info=error)
        status, problem = 500, Problem("internal", "an internal error, which the server has logged")
    return Response(
        Failure(problem), status_code=status, headers=headers, media_type="application/json"
    )


def _cause(error: HTTPException) -> str:
    if isinstance(error, ValidationException) and isinstance(error.extra, list):
        return "; ".join(f"{each.get('key')}: {each.get('message')}" for each in error.extra)
    return "there is no such route" if error.status_code == 404 else error.detail
