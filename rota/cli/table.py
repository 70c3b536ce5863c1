"""Every command, as `rota --help` lists it. Only the module of the one that runs is imported."""

from collections import namedtuple

Row = namedtuple("Row", "name module summary")  # `module` is in `rota/cli/commands/`

GROUPS = {
    "Run work": [
        Row("run", "run", "Run a command, and print its output"),
        Row("submit", "job_files", "Submit the jobs in a file"),
        Row("plan", "job_files", "Show what submitting a file would change"),
        Row("inspect", "job_files", "Show what Rota reads from a job file"),
    ],
    "Watch it": [
        Row("jobs", "tables", "List the jobs"),
        Row("nodes", "tables", "List the nodes"),
        Row("logs", "logs", "Print or follow a job's output"),
        Row("wait", "run", "Wait until a job ends"),
    ],
    "Steer it": [
        Row("stop", "steer", "Stop a job"),
        Row("retry", "steer", "Run again what did not succeed"),
        Row("scale", "steer", "Change a group's count"),
        Row("promote", "steer", "Accept a deployment's canaries"),
        Row("revert", "steer", "Go back to an earlier version"),
        Row("evaluate", "steer", "Fill a job's vacant places now"),
        Row("dispatch", "steer", "Launch a child of a parameterized job"),
        Row("launch", "steer", "Launch a child of a periodic job now"),
    ],
    "Run a cluster": [
        Row("serve", "serve", "Run the scheduler and its HTTP API"),
        Row("agent", "agent", "Offer this machine to a cluster"),
        Row("worker", "worker", "Run the functions of a Python app"),
        Row("config", "config", "Show or change the settings"),
        Row("drain", "steer", "Move a node's work away"),
        Row("cordon", "steer", "Give a node no more work"),
        Row("uncordon", "steer", "Let a node take work again"),
    ],
    "Ask what happened": [
        Row("why", "explore", "Explain a job, an allocation or a node"),
        Row("runs", "explore", "List every run of a job"),
        Row("state", "explore", "Show the whole state, now or in the past"),
        Row("log", "explore", "List the events"),
        Row("diff", "explore", "Show what changed between two points"),
        Row("bisect", "explore", "Find where a condition became true"),
        Row("usage", "usage", "Add up what each queue, job or actor used"),
        Row("ui", "ui", "Look through the history in a browser"),
    ],
    "Look after a store": [
        Row("verify", "audit", "Check the log, and decide every plan again"),
        Row("backup", "backup", "Copy a store into a new SQLite file"),
        Row("archive", "archive", "Move old events out into a folder"),
        Row("redact", "steer", "Erase a job's secrets and output"),
        Row("export", "audit", "Write a store as JSON Lines"),
        Row("import", "audit", "Fill a new store from an export"),
        Row("prove", "proofs", "Write one job's events, with proofs"),
        Row("check-proof", "proofs", "Check a proof, with no store"),
    ],
    "Record Nomad": [
        Row("record", "recorder", "Keep the history of a Nomad cluster"),
        Row("anomalies", "recorder", "List what Nomad got wrong"),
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
  rota serve cluster.db --raw-exec work/
  export ROTA_ADDR=http://127.0.0.1:4747
  rota run --name train -- python train.py
  rota why train
"""


def overview() -> str:
    width = max(map(len, COMMANDS))
    groups = (
        f"{heading}:\n" + "".join(f"  {row.name:<{width}}  {row.summary}\n" for row in rows)
        for heading, rows in GROUPS.items()
    )
    return "\n".join([_OPENING, *groups, _CLOSING])
