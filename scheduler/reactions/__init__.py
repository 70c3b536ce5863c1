"""What follows from a change, within the same commit. Commands and the applier share these."""
