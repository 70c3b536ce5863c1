"""What can be an argument or a result, and what is said of the rest."""

import enum
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
import pydantic
import pytest

from rota import InvalidInputError
from tests.functions.helpers import failure, result


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass
class Point:
    x: float
    tag: Any = None


@dataclass
class Labelled(Point):
    label: str = ""


class Picture(msgspec.Struct):
    data: bytes
    corners: list[Point]


class Order(pydantic.BaseModel, strict=True):
    number: int = pydantic.Field(alias="orderNumber")
    placed: datetime


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
KEPT = [
    (Picture, Picture(b"\0\xff", [Point(1.5, {"a": [1]})])),
    (list[Order] | None, [Order(orderNumber=7, placed=NOON)]),
    (dict[int, date], {2: date(2030, 1, 1), 1: date(2030, 1, 2)}),
    (tuple[timedelta, Decimal, UUID], (timedelta(1), Decimal("1.10"), UUID(int=1))),
    (set[Colour], {Colour.RED, Colour.BLUE}),
    (frozenset[str], frozenset("abc")),
    (list[Path], [Path("a/b")]),
    (datetime, NOON),
    (bytes, b""),
    (None, None),
    (int, 3**500),
    (list[float], [math.inf, -0.5]),
    (Any, {"$rota": ["result", "other", None], "b": [{"$rota": 1}]}),
]


def echo(app, kind):
    def same(value):
        return value

    same.__annotations__ = {"value": kind, "return": kind}
    return app.function(same)


@pytest.mark.parametrize(("kind", "value"), KEPT, ids=range(len(KEPT)))
async def test_a_value_makes_the_round_trip(app, kind, value):
    same = echo(app, kind)
    first = await same.submit(value)
    assert await result(same.submit(first.value)) == value
    [back] = await result(same.map([value]))
    assert (back, type(back)) == (value, type(value))


class Tagged(msgspec.Struct, rename="camel"):
    all_tags: dict[str, list[set[int]]]


class Basket(pydantic.BaseModel):
    all_tags: set[int] = pydantic.Field(alias="allTags")


@pytest.mark.parametrize(
    ("kind", "holding"),
    [
        (set[int], set),
        (Tagged, lambda e: Tagged({"a": [e]})),
        (Basket, lambda e: Basket(allTags=e)),
    ],
)
async def test_the_order_of_a_set_does_not_make_it_another_call(app, kind, holding):
    one, other = {0, 8}, {8, 0}
    assert list(one) != list(other)
    once = echo(app, kind).options(id="once")
    assert await result(once.submit(holding(one))) == await result(once.submit(holding(other)))


REFUSED = [
    (int, "1", "Expected `int`, got `str`"),
    (Literal["a"], "b", "Invalid enum value"),
    (Annotated[int, msgspec.Meta(ge=0)], -1, ">= 0"),
    (Any, object(), "type object cannot be stored"),
    (Any, [Point(1)], "Point would arrive as a dict"),
    (Any, {1: "a"}, "key of type int"),
    (str, b"a", "bytes would arrive as a str"),
    (Point, Point(1, tag=NOON), "datetime would arrive as a str"),
    (Point, Labelled(1), "Labelled would arrive as a Point"),
    (Order, {"placed": 1}, "validation error"),
    (Login, Login(password="p"), "does not come back"),
    (range, 1, "type range cannot be stored"),
    ("Missing", 1, "annotation cannot be read"),
    (str, "x" * 2**20, "larger than the limit"),
    (str, "\ud800", "not valid Unicode"),
]


@pytest.mark.parametrize(("kind", "value", "cause"), REFUSED, ids=range(len(REFUSED)))
async def test_anything_else_is_refused_by_its_parameter(app, kind, value, cause):
    with pytest.raises(InvalidInputError, match=f"(?s)the parameter 'value' of .*{cause}"):
        await echo(app, kind).submit(value)
    assert not app.engine.state.jobs


async def test_every_kind_of_parameter_is_passed(app):
    @dataclass
    class Local:
        n: int

    @app.function
    def many(a: "Local", /, b=2, *more: date, c: Colour, **rest: bytes) -> str:
        return repr((a.n, b, more, c.name, rest))

    assert await result(many.submit(Local(1), c=Colour.RED)) == "(1, 2, (), 'RED', {})"
    arguments, named = (Local(1), 3, NOON.date()), {"c": Colour.BLUE, "self": b"a"}
    assert await result(many.submit(*arguments, **named)) == many(*arguments, **named)
    with pytest.raises(InvalidInputError, match="'many': missing a required argument: 'c'"):
        await many.submit(Local(1))
    with pytest.raises(InvalidInputError, match=r"'a' of function 'many', in item 1: Expected"):
        await many.map([Local(1), 5], c=Colour.RED)


async def test_a_result_must_fit_its_annotation(app):
    @app.function
    async def wrong() -> int:
        return "text"

    assert "the result of function 'wrong'" in (await failure(await wrong.submit())).message
