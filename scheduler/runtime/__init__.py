"""The engine's moving parts. All that they remember is a cache of the state."""
