"""The text of a file, the same however it was saved."""

from os import PathLike
from pathlib import Path

from rota.jobfiles.errors import JobFileError

MAX_FILE_BYTES = 8 * 2**20


def read_text(path: str | PathLike[str]) -> str:
    source = str(path)
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise JobFileError(f"cannot be read: {error.strerror}", source=source) from None
    if len(content) > MAX_FILE_BYTES:
        raise _too_large(source)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise JobFileError(
            "is not UTF-8 text; save it as UTF-8", source=source, line=line
        ) from None


def clean_text(text: str, *, source: str) -> str:
    """Text within the size limit, without a byte order mark, and with one kind of line end."""
    try:
        if len(text) > MAX_FILE_BYTES or len(text.encode()) > MAX_FILE_BYTES:
            raise _too_large(source)
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise JobFileError("is not valid Unicode", source=source, line=line) from None
    return text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n").replace("\r", "\n")


def _too_large(source: str) -> JobFileError:
    return JobFileError(f"is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB", source=source)
