"""Rota's own scheduler."""
