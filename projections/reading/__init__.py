"""Reading a store: its records, its snapshots and its past states."""
