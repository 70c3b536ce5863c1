"""Options that name the user's own code."""

import subprocess
import sys

from rota import Engine


async def test_a_file_in_this_folder_wins_over_an_installed_module(tmp_path):
    async with Engine(tmp_path / "store.db"):
        pass
    (tmp_path / "tabnanny.py").write_text("from rota.scheduler import BuiltinScheduler as Mine")
    # -P leaves the folder out of the path, as the installed command does.
    command = ["-P", "-m", "rota", "verify", "store.db", "--scheduler", "tabnanny:Mine"]
    ran = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
