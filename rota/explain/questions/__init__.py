"""The questions beside `why`: what changed, what ran, when a condition held, and users' own."""
