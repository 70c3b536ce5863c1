"""Commands: pure functions that emit events into a transaction, or refuse."""
