"""The events, under their public name. A module of its own lets `from rota.events import` work."""

from rota.projections.events import *  # noqa: F403
from rota.projections.events import __all__ as __all__
