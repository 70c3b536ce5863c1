"""Which evaluation runs next. It is all a cache of the state, kept by the leader."""
