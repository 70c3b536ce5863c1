"""Other people's jobspecs, against what Nomad made of them. They are kept beside the checkout."""

import json
from pathlib import Path

import pytest

from rota.jobfiles.nomad import read_api_json, read_hcl
from rota.jobfiles.summary import summarize

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "jobspecs" / "nomad"
FILES = sorted([*CORPUS.glob("*.nomad.hcl"), *CORPUS.glob("*.job.json")])

pytestmark = pytest.mark.skipif(not FILES, reason="the corpus of real jobspecs is absent")


def read(path):
    text, warnings = path.read_text(encoding="utf-8"), []
    if path.suffix == ".json":
        return read_api_json(json.loads(text), source=path.name, warn=warnings.append)
    return read_hcl(text, source=path.name, variables={}, files=None, warn=warnings.append)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_summary_is_what_nomad_found(path):
    expected = json.loads((CORPUS / f"{path.name.split('.')[0]}.expected.json").read_text())
    (job,) = read(path)
    summary = summarize(job)
    summary["groups"] = [
        {key: group[key] for key in wanted}
        for group, wanted in zip(summary["groups"], expected["groups"], strict=True)
    ]
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize("name", ["exec2-http", "otel-demo", "pytechco-employee"])
def test_hcl_and_json_give_the_same_job(name):
    assert read(CORPUS / f"{name}.nomad.hcl") == read(CORPUS / f"{name}-api.job.json")
