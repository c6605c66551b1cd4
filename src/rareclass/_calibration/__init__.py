"""From scores to probabilities, and how well that went."""
