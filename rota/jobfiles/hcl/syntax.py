"""The parsed form of a file. Every node knows its offset in the text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Node:
    at: int


@dataclass(frozen=True, slots=True)
class Literal(Node):
    value: str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Name(Node):
    name: str


@dataclass(frozen=True, slots=True)
class Template(Node):
    parts: Sequence[Node]


@dataclass(frozen=True, slots=True)
class ListOf(Node):
    items: Sequence[Node]


@dataclass(frozen=True, slots=True)
class ObjectOf(Node):
    items: Sequence[tuple[Node, Node]]


@dataclass(frozen=True, slots=True)
class Splat(Node):
    """A step that applies `steps` to each item."""

    steps: Sequence[Node]


@dataclass(frozen=True, slots=True)
class Traversal(Node):
    """`base.a[0]`. A step is a key or a `Splat`.

    A name with fixed keys may be left for the node to fill in, and `text` is then its `${...}`.
    """

    base: Node
    steps: Sequence[Node]
    text: str | None


@dataclass(frozen=True, slots=True)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(frozen=True, slots=True)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True, slots=True)
class Conditional(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(frozen=True, slots=True)
class Call(Node):
    name: str
    arguments: Sequence[Node]
    expands_last: bool = False


@dataclass(frozen=True, slots=True)
class For(Node):
    """A loop over `names`, which are (item) or (key, item). With a `key`, it builds an object."""

    names: Sequence[str]
    collection: Node
    item: Node
    key: Node | None = None
    condition: Node | None = None
    groups: bool = False


@dataclass(frozen=True, slots=True)
class Attribute(Node):
    expression: Node


@dataclass(frozen=True, slots=True)
class BlockSyntax(Node):
    type: str
    labels: Sequence[str]
    attributes: Mapping[str, Attribute]
    blocks: Sequence["BlockSyntax"]
