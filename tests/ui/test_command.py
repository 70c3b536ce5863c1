import os
import re
import subprocess
import sys

import httpx

from rota.cli import main


def test_it_prints_and_opens_an_address_whose_token_only_reads(tmp_path):
    store, browser = tmp_path / "example.db", tmp_path / "browser"
    assert main(["simulate", "--example", "--store", str(store)]) == 0
    browser.write_text('#!/bin/sh\necho "opened $1"\n')
    browser.chmod(0o755)
    before, command = store.read_bytes(), [sys.executable, "-m", "rota", "ui", str(store)]
    environment = {**os.environ, "BROWSER": str(browser)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline()
            url, token = re.fullmatch(r"(http://127.0.0.1:\d+/)#token=(.+)\n", address).groups()
            assert process.stdout.readline() == f"opened {address}"
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as http:
                found = http.get("ui/data/search", params={"at": 0, "text": "web"}).json()
                assert [hit["id"] for hit in found] == ["web"]
        finally:
            process.terminate()
    assert (process.returncode, store.read_bytes()) == (0, before)


def test_a_missing_store_is_an_error_and_is_not_created(tmp_path, capsys):
    assert main(["ui", str(tmp_path / "typo.db"), "--no-open"]) == 2
    output = capsys.readouterr()
    assert (output.out, "typo.db" in output.err) == ("", True)
    assert list(tmp_path.iterdir()) == []
