"""Finding things in a log: its records, and the subjects and points that users name."""
