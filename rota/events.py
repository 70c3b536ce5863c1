"""An event is one fact in the log, as a frozen struct in `rota.events`.

A `Record` holds one, with its position, time, actor and causes. The events of one command commit
together. Reasons are codes with fields, from which `rota log` makes sentences. In the stored JSON,
a field at its default is left out.
"""

# A module of its own lets `from rota.events import` work.
from rota.projections import events as _own
from rota.projections import observations as _observed
from rota.projections.events import *  # noqa: F403
from rota.projections.observations import *  # noqa: F403

__all__ = [*_own.__all__, *_observed.__all__]
