"""One plain sentence for each event. They are made when asked for, and never stored."""

from rota.explain import codes
from rota.explain.sentences import allocations, evaluations, jobs, nodes, platform
from rota.explain.words import Names, printable
from rota.projections import events as ev
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import EMPTY

WORDINGS = dict(
    wording
    for subject in (allocations, evaluations, jobs, nodes, platform)
    for wording in subject.WORDINGS
)


def sentence(event: ev.Event, names: Names = EMPTY) -> str:
    """`names` maps allocations' ids to names like web.app[0]. Without one, the id is shown."""
    return printable(WORDINGS[type(event)](event, names)) + "."


def shortfall_sentence(shortfall: Shortfall) -> str:
    clause = codes.shortfall_clause(shortfall)
    return printable(f"{clause[0].upper()}{clause[1:]}.")
