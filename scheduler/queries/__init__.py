"""What the engine answers without changing anything."""
