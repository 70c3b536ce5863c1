"""The page of the codes that `why` and `verify` give."""

from rota.audit.codes import FAULTS
from rota.explain.wording.findings import FINDINGS, NOT_ON, REMEDIES
from tools.reference.markdown import code, table


def page():
    yield "# Codes"
    yield (
        "`why` and `verify` answer with a sentence for people and a code for programs. Codes are\n"
        "stable, and more may be added. The wording of sentences may change."
    )
    yield from ("## Findings", "Each [Finding](python.md#finding) of an explanation has one.")
    for question, meanings in FINDINGS.items():
        yield from (f"### {question}", _meanings(meanings))
    yield "## Remedies"
    yield (
        "A job that nothing will move by itself has the finding `remedy`, and so has one that\n"
        "waits for such a job. Its `facts` have the `cause` and the `command`."
    )
    rows = [(code(cause), *rest) for cause, rest in REMEDIES.items()]
    yield table(["Cause", "The job", "What moves it"], rows)
    yield from ("## Why not that node", "`--not-on NODE` gives these findings.", _meanings(NOT_ON))
    yield from ("## Faults", "A [Fault](python.md#fault) of `verify` has a level, and a code.")
    for level, meanings in FAULTS.items():
        yield from (f"### {level.title()}", _meanings(meanings))


def _meanings(meanings):
    return table(["Code", "Meaning"], [(code(each), text) for each, text in meanings.items()])
