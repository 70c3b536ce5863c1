"""The JSON of Nomad's API, checked against the same shapes as HCL."""

from typing import Any

from rota.jobfiles.hcl.errors import HclError, suggestion
from rota.jobfiles.hcl.values import describe
from rota.jobfiles.nomad.sections import JobspecError, Section, Shape

JsonPath = tuple[str | int, ...]


def unwrap(data: object) -> tuple[object, JsonPath]:
    """The job in a request's body, whose other keys concern the request. Or a bare job itself."""
    if isinstance(data, dict):
        for name, job in data.items():
            if str(name).lower() == "job":
                return job, (name,)
    return data, ()


def section_from_json(
    data: object, shape: Shape, path: JsonPath, unknown: set[str] | None = None
) -> Section:
    """With `unknown`, a key that the shape lacks is noted there, and is no error."""
    if not isinstance(data, dict):
        raise JobspecError(f"expected an object, not {describe(data)}", path)
    names = _json_names(shape)
    keys = {name.lower(): key for name, key in names.items()}  # Go ignores the case of keys
    ignored = {name.lower() for name in shape.server_keys}
    section = Section(shape, path)
    for name, value in data.items():
        key = keys.get(str(name).lower())
        if value is None or str(name).lower() in ignored:
            continue
        if key is not None:
            _set(section, key, value, (*path, name), unknown)
        elif unknown is None:
            raise JobspecError(f"unknown key{suggestion(str(name), names)}", (*path, name))
        elif value:
            unknown.add(name)
    return section


def _json_names(shape: Shape) -> dict[str, str]:
    names: dict[str, str] = {}
    for key, kind in shape.keys.items():
        usual = key.title().replace("_", "") + ("s" if isinstance(kind, list) else "")
        names |= dict.fromkeys(shape.json.get(key, usual).split(), key)
    return names


def _set(section: Section, key: str, value: Any, path: JsonPath, unknown: set[str] | None) -> None:
    kind = section.shape.keys[key]
    if isinstance(kind, list):
        items = [
            section_from_json(item, kind[0], at, unknown) for item, at in _items(key, value, path)
        ]
        section.set(key, [*section.each(key), *items], path)
    elif key in section:
        raise JobspecError("the key is there twice", path)
    elif isinstance(kind, Shape):
        section.set(key, section_from_json(value, kind, path, unknown), path)
    else:
        try:
            converted = kind(value)
        except HclError as error:
            raise JobspecError(str(error), path) from None
        if converted is not None:
            section.set(key, converted, path)


def _items(key: str, value: Any, path: JsonPath) -> list[tuple[Any, JsonPath]]:
    if isinstance(value, list):
        return [(item, (*path, index)) for index, item in enumerate(value)]
    if key == "identity":  # a task's default identity stands alone
        return [(value, path)]
    if key == "volume" and isinstance(value, dict):
        return [(item, (*path, name)) for name, item in value.items()]
    raise JobspecError(f"expected a list, not {describe(value)}", path)
