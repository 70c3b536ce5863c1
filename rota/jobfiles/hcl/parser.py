"""Text to syntax, by way of python-hcl2."""

from rota.jobfiles.hcl.errors import HclError, LimitError
from rota.jobfiles.hcl.limits import MAX_EMBEDDED, MAX_TOKENS
from rota.jobfiles.hcl.masking import Masked, mask
from rota.jobfiles.hcl.syntax import BlockSyntax, Node
from rota.jobfiles.hcl.templates import read_template


def parse_file(text: str) -> BlockSyntax:
    """The whole file, as a block without a type."""
    masked = Masked(0)
    mask(_Source(text), masked, len(text), 0, inline=False)
    return _parse(text, masked)


def parse_expression(text: str) -> Node:
    expression, after = _Source(text + "\n}").interpolation(0, len(text) + 2, 0)
    if after <= len(text):
        raise HclError("this '}' closes nothing", after - 1)
    return expression


class _Source:
    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens = 0
        self._embedded = 0

    def count_token(self, at: int) -> None:
        self._tokens += 1
        if self._tokens > MAX_TOKENS:
            raise LimitError(f"the file has more than {MAX_TOKENS:,} tokens", at)

    def _count_embedded(self, at: int) -> None:
        self._embedded += 1
        if self._embedded > MAX_EMBEDDED:
            raise LimitError(f"the file has more than {MAX_EMBEDDED:,} heredocs and ${{...}}", at)

    def template(self, start: int, end: int, depth: int) -> tuple[Node, int]:
        if self.text[start] == "<":
            self._count_embedded(start)
        return read_template(self, start, end, depth)

    def interpolation(self, start: int, end: int, depth: int) -> tuple[Node, int]:
        self._count_embedded(start)
        # The grammar has no entry for a lone expression, so it is read as an attribute's value.
        masked = Masked(start)
        for token in ("x", "=", "("):
            masked.add(token, start)
        if not mask(self, masked, end, depth, inline=True):
            raise HclError("this '{' is never closed", max(start - 1, 0))
        masked.add(")", masked.end - 1)
        (attribute,) = _parse(self.text, masked).attributes.values()
        return attribute.expression, masked.end


def _parse(text: str, masked: Masked) -> BlockSyntax:
    # Loading the grammar takes a while, which only those who read HCL should pay for.
    from rota.jobfiles.hcl.tree import read_tree

    return read_tree(text, masked)
