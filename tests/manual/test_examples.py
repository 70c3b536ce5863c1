"""Every program and console block of the manual runs, and prints what its page shows.

A page runs from top to bottom in one folder. A block with a title is saved under that name. A
Python block without one is run, and the text block after it is its output. ROTA_REWRITE_DOCS=1
writes outputs that are no longer true into the page, for its diff to be reviewed.
"""

import os
import re
import shutil
from itertools import zip_longest

import pytest
from anyio.from_thread import start_blocking_portal

from tests.manual.pages import ROOT, WRITTEN, blocks, name_of, prose
from tests.manual.terminal import Terminal, agrees
from tests.recorder.fake_nomad import FakeNomad
from tests.recorder.fake_server import FakeServer

EXCHANGE = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUNNABLE = [p for p in WRITTEN if any(b.language in ("python", "console") for b in blocks(p))]


def exchanges(page, terminal):
    """Each command with the output that is shown, and the text that leads up to that output."""
    found = blocks(page)
    for block, following in zip_longest(found, found[1:]):
        if block.title:
            terminal.save(block.title, block.text)
        elif block.language == "python":
            terminal.save("program.py", block.text)
            is_shown = following and following.language == "text"
            lead = f"{block.text}```\n\n```text\n"
            yield "python program.py", following.text if is_shown else "", lead
        elif block.language == "console":
            assert block.text.startswith("$ ")
            for command, shown in EXCHANGE.findall(block.text):
                yield command, shown, f"$ {command}\n"


@pytest.fixture
def nomad_address():
    nomad = FakeNomad()
    node, job = nomad.node("n1"), nomad.job("web")
    nomad.fail(first := nomad.run(job, node))
    nomad.reschedule(job, first, node)
    with start_blocking_portal() as loop, loop.wrap_async_context_manager(FakeServer(nomad)) as up:
        yield up.address


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE, ids=name_of)
def test_a_page_is_true(page, tmp_path, nomad_address):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "scheduler.py").write_text("raise SystemExit('the host has its own scheduler')")
    with Terminal(tmp_path, {"http://127.0.0.1:4646": nomad_address}) as terminal:
        for command, shown, lead in exchanges(page, terminal):
            printed = terminal.run(command, shown)
            if os.environ.get("ROTA_REWRITE_DOCS") and not agrees(shown, printed):
                true = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
                ahead = rf"{re.escape(lead + shown)}(?=\$ |```)"
                before, after = re.split(ahead, page.read_text(encoding="utf-8"), maxsplit=1)
                page.write_text(before + lead + true + after, encoding="utf-8")
            else:
                assert agrees(shown, printed), f"$ {command}\n{printed}"


@pytest.mark.parametrize("page", WRITTEN, ids=name_of)
def test_no_block_escapes_being_run(page):
    found = blocks(page)
    used = "".join(each.text for each in found)
    saved = [each.title[:-3] for each in found if each.title and each.language == "python"]
    assert [name for name in saved if name not in used] == []
    unsaved = {each.language for each in found if not each.title}
    set_up = {"sh"} if page == ROOT / "README.md" else set()  # `.ci/run` does what those say
    assert unsaved <= {"python", "console", "text"} | set_up
    assert re.findall(r"\n\n {4}\S.*", prose(page)) == []


def test_only_what_varies_between_runs_is_overlooked():
    assert agrees(
        "  4  01:00:00  web (a9) failed [12]\n...\n", " 14  02:00:09  web (a10) failed [3]\nx"
    )
    assert not agrees("web.app[0] has 1 retry", "web.app[1] has 1 retry")
    assert not agrees("web.app[0] has 1 retry", "web.app[0] has 2 retry")
    assert not agrees("", "Traceback")
