"""The agent, which runs what is placed on one node."""
