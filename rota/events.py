"""The events, under their public name. A module of its own lets `from rota.events import` work."""

from rota.projections import events as _own
from rota.projections import observations as _observed
from rota.projections.events import *  # noqa: F403
from rota.projections.observations import *  # noqa: F403

__all__ = [*_own.__all__, *_observed.__all__]
