"""The page of the commands, from the parser."""

import inspect
import re
from argparse import SUPPRESS
from collections import Counter

import rota.cli
from rota.cli.table import GROUPS
from tools.reference.markdown import code, link, sentence, table

_COMMON = 10  # an argument that so many commands take alike is described once


def parsers():
    return rota.cli.build_parser()._actions[-1].choices  # noqa: SLF001


def arguments(parser):
    return [each for each in parser._actions if each.dest != "help" and each.help != SUPPRESS]  # noqa: SLF001


def page():
    every = parsers()
    uses = Counter(_row(each) for parser in every.values() for each in arguments(parser))
    common = [row for row, count in uses.items() if count >= _COMMON and row[1]]
    yield "# Commands"
    rows = [
        (group * (row is rows[0]), link(f"rota {row.name}"), row.summary)
        for group, rows in GROUPS.items()
        for row in rows
    ]
    yield table(["To", "Command", "Does"], rows)
    yield "## All commands"
    yield inspect.getdoc(rota.cli)
    yield "Many commands take these:"
    yield table(["Argument", "Meaning"], common)
    for group, rows in GROUPS.items():
        yield f"## {group}"
        for row in rows:
            yield from _section(row.name, every[row.name], common)


def _section(name, parser, common):
    yield f"### rota {name}"
    words = [_spelling(each) for each in arguments(parser) if not each.option_strings]
    program = ["-- COMMAND [ARGUMENT...]"] * (parser.get_default("program") is not None)
    options = ["[OPTION...]"] * any(each.option_strings for each in arguments(parser))
    yield "    " + " ".join(["rota", name, *words, *options, *program])
    yield _prose(parser.description.strip())
    rows = [_row(each) for each in arguments(parser)]
    yield table(["Argument", "Meaning"], [row for row in rows if row not in common and row[1]])
    if shared := [row[0] for row in rows if row in common and row[0].startswith("`-")]:
        yield f"It also takes {', '.join(shared)}, as [many commands do](#all-commands)."
    if examples := [line.strip() for line in (parser.epilog or "").splitlines()[1:]]:
        yield "For example:"
        yield "\n".join(f"    {line}" for line in examples)


def _row(action):
    meaning = sentence(_prose((action.help or "") % vars(action)))
    if action.choices and not all(str(each) in meaning for each in action.choices):
        meaning += f" One of {', '.join(map(code, action.choices))}."
    required = " Required." * bool(action.required and action.option_strings)
    return code(_spelling(action)), (meaning + required).strip()


def _spelling(action):
    word = action.metavar or action.dest.upper()
    if action.option_strings:
        return ", ".join(action.option_strings) + f" {word}" * (action.nargs != 0)
    return {"?": f"[{word}]", "*": f"[{word}...]", "+": f"{word}..."}.get(action.nargs, word)


def _prose(text):
    """Variables and flags are marked as code, unless they are already."""
    marked = r"`[^`]*`|(\$\{[^}]*\}|\$\w+|(?<![\w-])--\w[\w-]*)"
    return re.sub(marked, lambda found: code(found[1]) or found[0], text)
