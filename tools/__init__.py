"""Tools for working on Rota. They are not installed with it."""
