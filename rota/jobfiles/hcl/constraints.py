"""Type constraints, such as `list(string)`, and the conversion of values to them."""

from collections.abc import Callable, Sequence

from rota.jobfiles.hcl import values
from rota.jobfiles.hcl.errors import FatalError, HclError
from rota.jobfiles.hcl.syntax import Call, ListOf, Literal, Name, Node, ObjectOf
from rota.jobfiles.hcl.values import Value, as_list, as_object

Converter = Callable[[Value], Value]

_PRIMITIVES: dict[str, Converter] = {
    "any": values.as_is,
    "bool": values.as_bool,
    "number": values.as_number,
    "string": values.as_text,
}


def converter(constraint: Node) -> Converter:
    """The conversion that a type asks for. Null belongs to every type."""
    strict = _converter(constraint)
    return lambda value: None if value is None else strict(value)


def _converter(constraint: Node) -> Converter:
    match constraint:
        case Name(_, name) if name in _PRIMITIVES:
            return _PRIMITIVES[name]
        case Call(_, "list" | "set" as kind, [inner]):
            item = converter(inner)
            collect = values.make_set if kind == "set" else values.of_one_type
            return lambda value: collect(map(item, as_list(value)))
        case Call(_, "map", [inner]):
            return _map(converter(inner))
        case Call(_, "tuple", [ListOf(_, items)]):
            return _tuple([converter(one) for one in items])
        case Call(_, "object", [ObjectOf(_, pairs)]):
            fields = {str(k.value): converter(v) for k, v in pairs if isinstance(k, Literal)}
            return _object(fields)
    raise FatalError("expected a type, such as string, number, bool or list(string)", constraint.at)


def _map(item: Converter) -> Converter:
    def to_map(value: Value) -> Value:
        items = values.of_one_type(map(item, as_object(value).values()))
        return dict(zip(value, items, strict=True))

    return to_map


def _tuple(items: Sequence[Converter]) -> Converter:
    def to_tuple(value: Value) -> Value:
        if len(as_list(value)) != len(items):
            raise HclError(f"expected a list of {len(items)}, not of {len(value)}")
        return [item(one) for item, one in zip(items, value, strict=True)]

    return to_tuple


def _object(fields: dict[str, Converter]) -> Converter:
    def to_object(value: Value) -> Value:
        for name in fields:
            if name not in as_object(value):
                raise HclError(f"the object needs the key {values.describe(name)}")
        return {name: field(value[name]) for name, field in fields.items()}

    return to_object
