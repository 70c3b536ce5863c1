"""The generated reference is what the source says, and the source leaves nothing out."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

import rota
from rota.audit.codes import FAULTS
from rota.client.errors import _CLASSES
from rota.explain.wording.findings import FINDINGS, NOT_ON, REMEDIES
from rota.server.description import OVERVIEW
from tools.reference import commands
from tools.reference.members import PACKAGES, exported, own_doc, public_members
from tools.reference.pages import COMMAND, FOLDER, pages

SOURCE = Path(rota.__file__).parent


@pytest.mark.slow
def test_the_pages_have_not_drifted_from_the_source():
    stale = [name for name, text in pages().items() if (FOLDER / name).read_text("utf-8") != text]
    assert stale == [], f"run {COMMAND}"


@pytest.mark.parametrize("name", ["python", "events", "commands", "routes", "codes"])
def test_no_two_headings_share_an_anchor(name):
    headings = re.findall(r"^#+ (.*)", (FOLDER / f"{name}.md").read_text("utf-8"), re.MULTILINE)
    anchors = Counter(re.sub(r"[^\w\- ]", "", each.lower()) for each in headings)
    assert [anchor for anchor, count in anchors.items() if count > 1] == []


def test_every_public_name_and_member_has_a_docstring():
    values = exported(*PACKAGES, "rota.events")
    missing = {each.__name__ for each in values if not own_doc(each)}
    for cls in filter(inspect.isclass, values):
        missing |= {f"{cls.__name__}.{each.name}" for each in public_members(cls) if not each.doc}
    assert sorted(missing) == []


def test_every_option_has_help():
    missing = [
        f"rota {name} {each.option_strings[0]}"
        for name, parser in commands.parsers().items()
        for each in commands.arguments(parser)
        if each.option_strings and not each.help
    ]
    assert missing == []


def test_every_error_code_is_described_with_what_the_client_raises():
    rows = re.findall(r"^\| [\d, ]+ \| `(\w+)` \| `(\w+)`", OVERVIEW, re.MULTILINE)
    raised = {code: kind.__name__ for code, kind in _CLASSES.items()}
    assert dict(rows) == raised | {"no_route": "RotaError"}


def words(node):
    """The text in an expression that could be a code."""
    if isinstance(node, ast.IfExp):
        return words(node.body) | words(node.orelse)
    text = node.value if isinstance(node, ast.Constant) else None
    return {text} if isinstance(text, str) and re.fullmatch("[a-z_]+", text) else set()


def codes_in(paths):
    """What goes into a finding or a fault, or leads a tuple that ends with a sentence."""
    found = set()
    for node in (each for path in paths for each in ast.walk(ast.parse(path.read_text("utf-8")))):
        match node:
            case ast.Call(func=ast.Name(id=name), args=given):
                if name in ("Finding", "_told", "_fault", "FaultFoundError"):
                    found.update(*map(words, given))
            case ast.Assign(targets=[ast.Name(id="code")], value=value):
                found |= words(value)
            case (
                ast.Yield(value=ast.Tuple(elts=[first, second]))
                | ast.Return(value=ast.Tuple(elts=[first, second]))
                | ast.Assign(value=ast.Tuple(elts=[first, second]))
            ) if isinstance(second, ast.JoinedStr | ast.Name) or " " in ast.unparse(second):
                found |= words(first)
            case ast.Yield(value=ast.Tuple(elts=[first, second, _])):
                found |= words(first) | words(second)
    return found


def test_the_codes_that_why_gives_are_those_with_a_meaning():
    given = codes_in(SOURCE.glob("explain/why/*.py")) | {"held_for_gang", "held_for_job"}  # checks
    assert given == {*REMEDIES, *NOT_ON, *(code for each in FINDINGS.values() for code in each)}


def test_the_codes_that_verify_gives_are_those_with_a_meaning():
    paths = [*SOURCE.glob("audit/*.py"), *SOURCE.glob("audit/invariants/*.py")]
    given = codes_in(path for path in paths if path.name != "ledger.py") | {"root"}  # a mark
    assert given == {code for each in FAULTS.values() for code in each}
