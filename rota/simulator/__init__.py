"""Playing scenarios on the real engine, with a manual clock and simulated nodes."""
