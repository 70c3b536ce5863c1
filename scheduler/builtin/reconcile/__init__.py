"""Comparing a job's spec with its allocations. It says what should change, not where."""
