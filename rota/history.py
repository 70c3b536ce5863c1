"""The past of a store."""

from rota.projections.history import LogReader


class History(LogReader):
    """Read-only, so it works beside a running engine, and on work long since retired."""
