"""Turning the log into answers: what was, what changed, and why."""
