"""Carrying a log from one store to another."""
