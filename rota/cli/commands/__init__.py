"""The commands. `rota/cli/table.py` says which module has which."""
