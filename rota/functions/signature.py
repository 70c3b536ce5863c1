"""A function's arguments and result on their way through the store. Arguments go by name."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from rota.functions import values
from rota.projections.errors import InvalidInputError
from rota.scheduler.rules.limits import MAX_PAYLOAD_BYTES
from rota.scheduler.validation.plain_data import validate_data

_RESULT = "return"
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Signature:
    """Annotations are read at their first use, since they may name what is defined further down.

    `scope` has the local names of the place where the function was defined.
    """

    def __init__(self, name: str, code: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        self._name, self._code, self._scope = name, code, scope
        self._signature = inspect.signature(code)
        self._parameters = self._signature.parameters
        self._kinds: dict[str, Any] = {}

    def bind(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            return self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidInputError(f"function {self._name!r}: {error}") from None

    @cached_property
    def first(self) -> str:
        """The parameter that takes each item of a map."""
        first = next(iter(self._parameters.values()), None)
        if first is None or first.kind not in _POSITIONAL:
            raise InvalidInputError(f"function {self._name!r} has no first parameter to map over")
        return first.name

    def encode(self, arguments: Mapping[str, Any], holes: values.Holes) -> dict[str, Any]:
        plain = {name: self.encode_one(name, each, holes) for name, each in arguments.items()}
        for name, each in plain.items():
            validate_data(each, what=self._about(name), limit=MAX_PAYLOAD_BYTES)
        return plain

    def encode_one(self, name: str, value: Any, holes: values.Holes, place: str = "") -> Any:
        return values.encode(value, self._kind(name), self._about(name) + place, holes)

    def decode(
        self, plain: Mapping[str, Any], results: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments to call it with. They may have been given to an older version of it."""
        if unknown := [name for name in plain if name not in self._parameters]:
            raise InvalidInputError(f"function {self._name!r} has no parameter {unknown[0]!r} now")
        args, kwargs = list[Any](), dict[str, Any]()
        for name, parameter in self._parameters.items():
            if name in plain:
                value = values.decode(plain[name], self._kind(name), self._about(name), results)
            elif parameter.kind in _VARIADIC:
                continue
            elif (value := parameter.default) is Parameter.empty:
                raise InvalidInputError(f"{self._about(name)}: the call has no value for it")
            if parameter.kind in _POSITIONAL:
                args.append(value)
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                args += value
            else:
                kwargs |= value if parameter.kind is Parameter.VAR_KEYWORD else {name: value}
        return args, kwargs

    def encode_result(self, value: Any) -> Any:
        return values.encode(value, self._kind(_RESULT), self._about(_RESULT))

    def decode_result(self, plain: Any) -> Any:
        return values.decode(plain, self._kind(_RESULT), self._about(_RESULT))

    def _about(self, name: str) -> str:
        part = "the result" if name == _RESULT else f"the parameter {name!r}"
        return f"{part} of function {self._name!r}"

    def _kind(self, name: str) -> Any:
        if name not in self._kinds:
            self._kinds[name] = self._read_annotation(name)
        return self._kinds[name]

    def _read_annotation(self, name: str) -> Any:
        parameter = self._parameters.get(name)
        written = parameter.annotation if parameter else self._signature.return_annotation
        holder = SimpleNamespace(__annotations__={} if written is Parameter.empty else {0: written})
        scope = getattr(inspect.unwrap(self._code), "__globals__", {})
        try:
            hints = get_type_hints(holder, scope, dict(self._scope), include_extras=True)
        except Exception as error:  # an annotation can be any expression
            cause = f"its annotation cannot be read at run time: {error}"
            raise InvalidInputError(f"{self._about(name)}: {cause}") from None
        kind: Any = next(iter(hints.values()), Any)
        if parameter is None or parameter.kind not in _VARIADIC:
            return kind
        return dict[str, kind] if parameter.kind is Parameter.VAR_KEYWORD else tuple[kind, ...]
