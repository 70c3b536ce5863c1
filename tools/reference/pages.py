"""Every generated page, by the name of its file."""

from pathlib import Path

from tools.reference import codes, commands, python, routes

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
COMMAND = "python -m tools.reference"


def pages():
    blocks = {
        "python.md": python.names_page(),
        "events.md": python.events_page(),
        "commands.md": commands.page(),
        "routes.md": routes.page(),
        "codes.md": codes.page(),
    }
    note = f"<!-- Generated from the source by `{COMMAND}`. Do not edit. -->\n<!-- fmt:off -->"
    return {name: "\n\n".join([note, *filter(None, each)]) + "\n" for name, each in blocks.items()}
