"""What each outcome costs, and the arithmetic on that."""
