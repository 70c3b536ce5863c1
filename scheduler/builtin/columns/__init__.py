"""The nodes as numpy columns: a cache that follows the state from one plan to the next."""
