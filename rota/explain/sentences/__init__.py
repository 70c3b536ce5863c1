"""One plain sentence for each event. They are made when asked for, and never stored."""

from rota.explain import codes
from rota.explain.sentences import allocations, evaluations, jobs, nodes, platform
from rota.explain.words import Names, printable
from rota.projections import events as ev
from rota.projections.evaluations import Rejection, Shortfall
from rota.projections.frozen import EMPTY
from rota.projections.reasons import Misfit

WORDINGS = dict(
    wording
    for subject in (allocations, evaluations, jobs, nodes, platform)
    for wording in subject.WORDINGS
)


def sentence(event: ev.Event, names: Names = EMPTY) -> str:
    """`names` maps allocations' ids to names like web.app[0]. Without one, the id is shown."""
    return printable(WORDINGS[type(event)](event, names)) + "."


def misfit_sentence(misfit: Misfit, names: Names = EMPTY) -> str:
    return _capitalised(codes.misfit_clause(misfit, names))


def rejection_sentence(rejection: Rejection) -> str:
    return _capitalised(codes.rejection_clause(rejection))


def shortfall_sentence(shortfall: Shortfall) -> str:
    return _capitalised(codes.shortfall_clause(shortfall))


def _capitalised(clause: str) -> str:
    return printable(f"{clause[0].upper()}{clause[1:]}.")
