import os
import re
import subprocess
import sys

import httpx
import pytest

from rota import History
from rota.cli import main
from rota.server import create_app
from rota.server.access import viewer_guard
from tests.server.harness import SECRETS, http_for
from tests.ui.stores import played


@pytest.mark.slow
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
                assert http.get("v1/output", params={"allocation": "a7"}).status_code == 200
                assert http.get("v1/attachment", params={"digest": "0"}).status_code == 403
        finally:
            process.terminate()
    assert (process.returncode, store.read_bytes()) == (0, before)


@pytest.mark.parametrize(
    ("shows_output", "secret", "status"),
    [(True, SECRETS["viewer"], 200), (False, SECRETS["viewer"], 403), (True, "wrong", 401)],
)
async def test_output_can_be_withheld(shows_output, secret, status):
    async with History(await played()) as history:
        guard = viewer_guard(SECRETS["viewer"], shows_output=shows_output)
        async with http_for(create_app(history, guard=guard)) as http:
            headers = {"Authorization": f"Bearer {secret}"}
            answer = await http.get("/v1/output?allocation=a7", headers=headers)
    assert answer.status_code == status


def test_a_missing_store_is_an_error_and_is_not_created(tmp_path, capsys):
    assert main(["ui", str(tmp_path / "typo.db"), "--no-open"]) == 2
    output = capsys.readouterr()
    assert (output.out, "typo.db" in output.err) == ("", True)
    assert list(tmp_path.iterdir()) == []
