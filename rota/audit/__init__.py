"""Checking a log, and carrying it from one store to another."""
