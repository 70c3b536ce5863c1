import json
from datetime import UTC, datetime, timedelta

import pytest

from rota import After, Concurrency, JobFileError, RetryRule, parse_jobs

OWN = """
id: resize
type: batch
after: [fetch, {job: check, when: ended}]
start_at: 2030-01-31T22:00:00Z
expires_at: "2030-02-01 07:00:00+01:00"
concurrency: {key: customer-7, limit: 2}
groups:
  - name: main
    tasks: [{name: main}]
    items: [a.png, {url: b.png, width: 200}]
    max_running: 50
    max_failures: 20
    time_limit: 10m
    reschedule: {max_total: 3, delay: 5s}
    retry_rules:
      - {action: fail_job, exit_codes: [78]}
      - {action: retry, reasons: [out_of_memory], memory_factor: 2, delay: 1.5}
"""


def test_every_batch_field_can_be_written():
    [job] = parse_jobs(OWN)
    [group] = job.groups
    assert job.after == (After("fetch"), After("check", "ended"))
    assert job.start_at == datetime(2030, 1, 31, 22, tzinfo=UTC)
    assert job.expires_at - job.start_at == timedelta(hours=8)
    assert job.concurrency == Concurrency("customer-7", 2)
    assert (group.count, group.items) == (2, ("a.png", {"url": "b.png", "width": 200}))
    assert (group.max_running, group.max_failures, group.reschedule.max_total) == (50, 20, 3)
    assert group.time_limit == timedelta(minutes=10)
    assert group.retry_rules == (
        RetryRule("fail_job", exit_codes=[78]),
        RetryRule("retry", reasons=["out_of_memory"], memory_factor=2, delay=1.5),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("22:00:00Z", "22:00:00", r":5:.*zone"),
        ("2030-01-31T22:00:00Z", "tonight", r":5:.*a time such as"),
        ("when: ended", "when: done", r":4:.*'succeeded', 'failed', 'ended'"),
        ("10m", "soon", r":14:.*not a duration"),
        ("10m", "1e300", r":14:.*shorter"),
        ("exit_codes: [78]", "exit_codes: [0]", r":17:.*can match nothing"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message):
    with pytest.raises(JobFileError, match=message):
        parse_jobs(OWN.replace(old, new))


def nomad(type):
    return f"""job "j" {{
  type = "{type}"
  group "g" {{
    max_run_duration = "90s"
    task "t" {{ driver = "exec" }}
  }}
}}"""


def test_nomads_max_run_duration_is_a_time_limit():
    group = {"Name": "g", "MaxRunDuration": 90 * 10**9, "Tasks": [{"Name": "t", "Driver": "exec"}]}
    as_json = json.dumps({"Job": {"ID": "j", "Type": "batch", "TaskGroups": [group]}})
    for text in (nomad("batch"), as_json):
        [job] = parse_jobs(text)
        assert job.groups[0].time_limit == timedelta(seconds=90)
    with pytest.raises(JobFileError, match=r":4:.*work that finishes"):
        parse_jobs(nomad("service"))
