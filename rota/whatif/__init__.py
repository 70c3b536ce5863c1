"""Forking a log, and playing its outside inputs again against a change."""
