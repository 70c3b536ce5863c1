"""The real first release, taken from the git history, for tests to run programs with.

    from tests.compatibility.releases import old_release  # noqa: F401

Where there is no history the test is skipped, or fails if ROTA_REQUIRE_HISTORY=1.
"""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import aiosqlite
import pytest

COMMIT = "253c1ab"
_FOLDERS = ("rota", "eventstore", "projections", "scheduler")


class Release:
    def __init__(self, source):
        self.source = source

    async def run(self, *arguments):
        """What Python prints, with this release as `rota`. It must exit with 0."""
        done = await asyncio.to_thread(
            subprocess.run,
            [sys.executable, "-P", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(self.source), "NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="session")
def old_release(tmp_path_factory):
    if issubclass(aiosqlite.Connection, threading.Thread):
        pytest.skip("the first release does not work with an aiosqlite as old as this one")
    source = tmp_path_factory.mktemp("first-release")
    archive = source / "source.tar"
    command = ["git", "archive", "-o", archive, COMMIT, *_FOLDERS]
    try:
        subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        reason = f"git cannot give the commit {COMMIT}; this needs a clone with its whole history"
        if os.environ.get("ROTA_REQUIRE_HISTORY") == "1":
            pytest.fail(f"ROTA_REQUIRE_HISTORY=1, but {reason}", pytrace=False)
        pytest.skip(reason)
    subprocess.run(["tar", "-xf", archive], cwd=source, check=True)
    return Release(source)
