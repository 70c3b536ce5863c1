"""Every command, as `rota --help` lists it. Only the module of the one that runs is imported."""

from collections import namedtuple

Row = namedtuple("Row", "name module summary")  # `module` is in `rota/cli/commands/`

GROUPS = {
    "Run work": [
        Row("submit", "job_files", "Submit the jobs in a file"),
        Row("plan", "job_files", "Show what submitting a file would change"),
        Row("inspect", "job_files", "Show what Rota reads from a job file"),
    ],
    "Run a cluster": [
        Row("serve", "serve", "Run the scheduler and its HTTP API"),
        Row("agent", "agent", "Offer this machine to a cluster"),
    ],
    "Ask what happened": [
        Row("why", "explore", "Explain a job, an allocation or a node"),
        Row("runs", "explore", "List every run of a job"),
        Row("state", "explore", "Show the whole state, now or in the past"),
        Row("log", "explore", "List the events"),
        Row("diff", "explore", "Show what changed between two points"),
        Row("bisect", "explore", "Find where a condition became true"),
        Row("ui", "ui", "Look through the history in a browser"),
    ],
    "Look after a store": [
        Row("verify", "audit", "Check the log, and decide every plan again"),
        Row("backup", "backup", "Copy a store into a new SQLite file"),
        Row("export", "audit", "Write a store as JSON Lines"),
        Row("import", "audit", "Fill a new store from an export"),
    ],
    "Try things out": [
        Row("simulate", "simulate", "Play a scenario with simulated nodes and time"),
        Row("whatif", "audit", "Replay the past against a change"),
    ],
    "Set up a shell": [
        Row("completion", "completion", "Print a script that completes commands and flags"),
    ],
}
COMMANDS = {row.name: row for rows in GROUPS.values() for row in rows}

_OPENING = """\
usage: rota COMMAND [STORE] [ARGUMENT...]

Schedule work, and explain every decision.
"""
_CLOSING = """\
STORE is a SQLite file, a postgresql:// URL or a server's URL. With $ROTA_ADDR set, it can be
left out. See `rota COMMAND --help` for a command's options, and `rota --version`.

Examples:
  rota simulate --example --store demo.db
  rota why demo.db web
"""


def overview() -> str:
    width = max(map(len, COMMANDS))
    groups = (
        f"{heading}:\n" + "".join(f"  {row.name:<{width}}  {row.summary}\n" for row in rows)
        for heading, rows in GROUPS.items()
    )
    return "\n".join([_OPENING, *groups, _CLOSING])
