"""The time-travel debugger: a page, and the private routes that feed it."""
