"""The questions that can be put to a log."""

from rota.projections.history import LogReader


class Explainer(LogReader):
    """Read-only, so it works beside a running engine, and on work long since retired."""
