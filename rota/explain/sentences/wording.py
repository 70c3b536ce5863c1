"""Pairing a type of event with the function that words it, less the full stop."""

from collections.abc import Callable
from typing import Any, TypeVar

from rota.explain.words import Names, called
from rota.projections.events import AllocationEvent, Event

E = TypeVar("E", bound=Event)
A = TypeVar("A", bound=AllocationEvent)

Wording = tuple[type[Event], Callable[[Any, Names], str]]


def word(kind: type[E], wording: Callable[[E], str]) -> Wording:
    return kind, lambda event, _: wording(event)


def word_with_names(kind: type[E], wording: Callable[[E, Names], str]) -> Wording:
    return kind, wording


def word_about(kind: type[A], predicate: Callable[[A], str]) -> Wording:
    """The sentence opens with the allocation."""
    return kind, lambda event, names: f"{called(event.allocation, names)} {predicate(event)}"
