"""The generated reference is what the source says, and the source leaves nothing out."""

import pytest

from tools.reference.pages import COMMAND, FOLDER, pages


@pytest.mark.slow
def test_the_pages_have_not_drifted_from_the_source():
    stale = [name for name, text in pages().items() if (FOLDER / name).read_text("utf-8") != text]
    assert stale == [], f"run {COMMAND}"
