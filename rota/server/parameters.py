"""The parameters that several routes take."""

from typing import Annotated

from litestar.params import QueryParameter

from rota.scheduler.limits import MAX_INTEGER, MAX_NAME_LENGTH

PAGE, _LARGEST_PAGE = 100, 1000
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
