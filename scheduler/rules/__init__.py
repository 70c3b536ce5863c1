"""Policy as pure functions, which commands, schedulers and the applier share."""
