"""The parameters that several routes take, and the refusal of those that none does."""

from typing import Annotated

from litestar.handlers import BaseRouteHandler
from litestar.params import QueryParameter

from rota.projections.errors import InvalidInputError, shown
from rota.scheduler.rules.limits import MAX_INTEGER, MAX_NAME_LENGTH
from rota.server.access import Connection

PAGE, _LARGEST_PAGE = 100, 1000
REPEATABLE = "type"
_LONGEST_TEXT = 8 * MAX_NAME_LENGTH  # an allocation's name holds a job's id and a group's name

Name = Annotated[str, QueryParameter(max_length=_LONGEST_TEXT)]
OptionalName = Annotated[str | None, QueryParameter(max_length=_LONGEST_TEXT)]
Position = Annotated[int, QueryParameter(ge=0, le=MAX_INTEGER)]
Limit = Annotated[int, QueryParameter(ge=1, le=_LARGEST_PAGE)]
Seconds = Annotated[float, QueryParameter(ge=0)]
Flag = Annotated[bool, QueryParameter()]
Point = Annotated[
    str | None,
    QueryParameter(
        max_length=MAX_NAME_LENGTH,
        description="A position, an ISO 8601 time, or text such as `15m ago`. By default, now.",
    ),
]


async def refuse_unknown(connection: Connection, handler: BaseRouteHandler) -> None:
    """A misspelt or repeated `at` or filter would otherwise get a wrong answer that looks right."""
    if not connection.query_params or not connection.scope["path"].startswith("/v1/"):
        return
    known = [
        field.kwarg_definition.name or name
        for name, field in handler.parsed_fn_signature.parameters.items()
        if isinstance(field.kwarg_definition, QueryParameter)
    ]
    for name in connection.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InvalidInputError(f"there is no parameter {shown(name)}; this takes {takes}")
        if len(connection.query_params.getall(name)) > 1 and name != REPEATABLE:
            raise InvalidInputError(f"the parameter {shown(name)} can be given only once")
