"""Writes `docs/reference/` from the source. Run `python -m tools.reference`."""
