"""What each team could save, from the waste that its calls have shown."""
