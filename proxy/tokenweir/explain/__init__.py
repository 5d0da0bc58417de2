"""Why spend changed between two periods: the arithmetic, and the answer as JSON and as sentences."""
