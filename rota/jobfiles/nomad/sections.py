"""A jobspec after its keys and types were checked, the same whether it came as HCL or as JSON."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from rota.eventstore.errors import RotaError
from rota.projections.model.durations import format_duration

Place = int | tuple[str | int, ...]  # an offset into HCL text, or a path into JSON
Scalar = Callable[[Any], Any]


class JobspecError(RotaError):
    def __init__(self, message: str, place: Place) -> None:
        super().__init__(message)
        self.place = place


@dataclass(frozen=True)
class Shape:
    """What a block may hold. A key's kind is a conversion, a shape, or `[shape]` if it repeats.

    `json` names the keys whose JSON name is not the HCL name in CamelCase (plural, if repeated).
    `server_keys` are JSON keys that Nomad fills in, which say nothing about the job.
    """

    keys: Mapping[str, "Scalar | Shape | list[Shape]"]
    label: str | None = None
    json: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    server_keys: Collection[str] = ()


@dataclass
class Section:
    """One block. `values` holds only the keys that were set, under their HCL names."""

    shape: Shape
    place: Place
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def set(self, key: str, value: object, place: Place) -> None:
        self.values[key] = value
        self.places.setdefault(key, place)

    def one(self, key: str) -> "Section":
        """The inner block, or an empty one in its stead."""
        shape = self.shape.keys[key]
        if not isinstance(shape, Shape):
            raise TypeError(f"{key} is not a single block")
        return self.values.get(key) or Section(shape, self.place)

    def each(self, key: str) -> Sequence["Section"]:
        return list(self.values.get(key, ()))

    def pick(self, *keys: str) -> dict[str, Any]:
        return {key: self.values[key] for key in keys if key in self.values}

    def over(self, base: "Section") -> "Section":
        """These settings, and those of `base` for the keys that are not set here."""
        place = self.place if self.values else base.place
        return Section(self.shape, place, base.values | self.values, base.places | self.places)

    def place_of(self, key: str) -> Place:
        return self.places.get(key, self.place)

    def error(self, key: str, message: str) -> JobspecError:
        return JobspecError(message, self.place_of(key))

    def data(self, *keys: str) -> dict[str, Any]:
        """The named keys, or all, as JSON data, less the defaults that only some forms state."""
        return {
            key: _plain(self.values[key])
            for key in sorted(keys or self.values)
            if key in self.values and not self._is_default(key)
        }

    def _is_default(self, key: str) -> bool:
        value = self.values[key]
        if key in self.shape.defaults:
            return value in ("", self.shape.defaults[key])
        return not value


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        return value.data()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return format_duration(value) if isinstance(value, timedelta) else value
