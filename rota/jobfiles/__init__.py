"""Reading job files."""
