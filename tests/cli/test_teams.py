"""The command line, with a team's token."""

import json
from pathlib import Path

import pytest

from rota import Job
from tests.cli.servers import serving
from tests.server.harness import SECRETS

JOB = "{id: %s, queue: ml, groups: [{name: g, count: 0, tasks: [{name: t, env: {A: b}}]}]}"


@pytest.mark.slow
def test_a_team_runs_its_own_work_and_touches_no_other(rota, tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_TOKEN", SECRETS["ml"])
    Path("job.yaml").write_text(JOB % "api")
    with serving(tmp_path / "c.db", work=tmp_path / "work") as server:
        url = server.url
        status, out, _ = rota("run", url, "--queue", "ml", "--name", "own", "--", "echo", "hello")
        assert (status, out) == (0, "hello\n")
        assert rota("logs", url, "own")[:2] == (0, "hello\n")
        assert rota("plan", url, "job.yaml")[:2] == (0, "api would become version 0\n")
        for line in ("submit job.yaml", "stop api", "wait own", "why own", "jobs", "config"):
            command, *rest = line.split()
            assert rota(command, url, *rest)[0] == 0, line
        usage = json.loads(rota("usage", url, "--by", "actor", "--json")[1])
        assert [(row["name"], row["runs"]) for row in usage["rows"]] == [("ml", 1)]

        server.call(server.engine.submit, Job.single("shop", type="batch", queue="web"))
        refused = ["run -- true", "stop shop", "retry shop", "redact shop", "config paused=true"]
        for line in (*refused, "cordon n1", "export"):
            command, *rest = line.split()
            status, out, errors = rota(command, url, *rest)
            assert (status != 0, out, "'ml'" in errors) == (True, "", True), line
        monkeypatch.setenv("ROTA_TOKEN", SECRETS["web"])
        assert "job 'own' is in the queue 'ml'" in rota("logs", url, "own")[2]
        assert rota("wait", url, "own")[0] == 0
