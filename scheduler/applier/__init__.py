"""The command that decides plans: it checks each part against the newest state."""
