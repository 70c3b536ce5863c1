"""What can be wrong with a file, and where."""

from functools import partial
from typing import Any

from rota.projections.errors import InvalidInputError


def located(message: str, source: str, line: int | None = None, column: int | None = None) -> str:
    """`source:line:column: message`, as compilers write it, less the parts that are unknown."""
    if line is None:
        return f"{source}: {message}"
    if column is None:
        return f"{source}:{line}: {message}"
    return f"{source}:{line}:{column}: {message}"


class JobFileError(InvalidInputError):
    """A file cannot be used. Lines and columns count from 1."""

    def __init__(
        self, message: str, *, source: str, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(located(message, source, line, column))
        self.message = message
        """The cause, without the place."""
        self.source = source
        """The file's name."""
        self.line = line
        """The line, if it is known."""
        self.column = column
        """The column, if it is known."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would drop the keywords, and the error could not cross a process pool.
        rebuild = partial(type(self), source=self.source, line=self.line, column=self.column)
        return rebuild, (self.message,)


class JobFileWarning(UserWarning):
    """A file was read, but holds a setting that Rota does not honour."""
