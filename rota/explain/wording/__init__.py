"""English for events, for the codes in them, and for numbers, lists and times."""
