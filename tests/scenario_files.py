"""The scenarios, and how an observation is compared with what was recorded."""

import json
from pathlib import Path

SCENARIOS = sorted((Path(__file__).parent / "scenarios").rglob("*.yaml"))


def scenario_id(path):
    return f"{path.parent.name}/{path.stem}"


def expectation(path):
    return json.loads(path.with_suffix(".expected.json").read_text())


def differences(expected, actual, where=""):
    """Keys that the expectation lacks are not compared."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in expected.items():
            yield from differences(value, actual.get(key, "(missing)"), f"{where}/{key}")
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield f"{where}: expected {len(expected)} entries, got {len(actual)}"
        else:
            for at, pair in enumerate(zip(expected, actual, strict=True)):
                yield from differences(*pair, f"{where}[{at}]")
    elif json.dumps(expected) != json.dumps(actual):
        yield f"{where}: expected {json.dumps(expected)}, got {json.dumps(actual)}"
