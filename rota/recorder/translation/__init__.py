"""Pure functions from the recorded state and what Nomad reports to events."""
