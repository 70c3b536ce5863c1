"""Conversions for the kinds of value that a jobspec holds, beyond HCL's own."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from rota.jobfiles.hcl.errors import HclError, suggestion
from rota.jobfiles.hcl.values import Value, as_object, as_text, as_whole, describe, is_number
from rota.jobfiles.nomad.sections import Scalar
from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import parse_duration


def at_least(least: int) -> Scalar:
    def convert(value: Value) -> int:
        whole = as_whole(value)
        if whole < least:
            raise HclError(f"must be at least {least}, not {whole}")
        return whole

    return convert


size = at_least(0)


def duration(value: Value) -> timedelta:
    """A Go duration, or a number of nanoseconds."""
    try:
        text = f"{as_whole(value)}ns" if is_number(value) else as_text(value)
        length = parse_duration(text, days=False)
    except InvalidInputError as error:
        raise HclError(str(error)) from None
    if length < timedelta(0):
        raise HclError(f"must not be negative, as {describe(value)} is")
    return length


def one_of(choices: Iterable[str]) -> Scalar:
    """One of some words. The empty one, which is how Go writes "not set", becomes None."""
    words = [str(choice) for choice in choices]

    def convert(value: Value) -> str | None:
        word = as_text(value)
        if word and word not in words:
            hint = suggestion(word, words) or f"; expected one of {', '.join(words)}"
            raise HclError(f"{describe(word)} is not known{hint}")
        return word or None

    return convert


def text_map(value: Value) -> dict[str, str]:
    texts = {}
    for key, item in sorted(as_object(value).items()):
        try:
            texts[key] = as_text(item)
        except HclError as error:
            raise HclError(f"{describe(key)}: {error}") from None
    return texts


def free_form(value: Value) -> dict[str, Any]:
    """An object whose keys are another program's business. A null key counts as not set."""
    return {key: item for key, item in sorted(as_object(value).items()) if item is not None}


WRITTEN_AS_BLOCK_TOO = (text_map, free_form)
