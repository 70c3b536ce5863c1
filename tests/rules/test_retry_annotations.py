import pytest

from rota.projections.errors import InvalidInputError
from rota.projections.model.jobs import Job
from rota.projections.model.policies import PreemptionRetry
from rota.scheduler.rules.preemption_retry import annotated_retry

ENABLED = "armadaproject.io/preemptionRetryEnabled"
COUNT = "armadaproject.io/preemptionRetryCountMax"


@pytest.mark.parametrize(
    ("annotations", "meta", "expected"),
    [
        ({}, {}, PreemptionRetry()),
        ({ENABLED: "T"}, {}, PreemptionRetry(True)),
        ({COUNT: "3"}, {}, PreemptionRetry(None, 3)),
        ({}, {ENABLED: "0", COUNT: "1"}, PreemptionRetry(False, 1)),
        ({ENABLED: "false"}, {ENABLED: "true", COUNT: "2"}, PreemptionRetry(False, 2)),
    ],
)
def test_each_value_is_found_on_its_own(annotations, meta, expected):
    assert annotated_retry(Job.single("j", annotations=annotations, meta=meta)) == expected


@pytest.mark.parametrize("field", ["annotations", "meta"])
@pytest.mark.parametrize(
    ("key", "text"),
    [(ENABLED, text) for text in ("yes", "tRUE", "")]
    + [(COUNT, text) for text in ("0", "-1", "1.0", " 1", "1_0", "", str(2**63))],
)
def test_values_that_armada_refuses(field, key, text):
    with pytest.raises(InvalidInputError, match=key) as refusal:
        annotated_retry(Job.single("j", **{field: {key: text}}))
    assert refusal.value.path == (field, key)
