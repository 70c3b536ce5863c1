"""Whether an input makes sense, whatever the state."""
