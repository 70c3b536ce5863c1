"""What users describe, and what the log has made of it. All of it is immutable."""
