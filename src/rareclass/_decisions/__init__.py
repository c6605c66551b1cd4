"""From probabilities to actions: costs, bounded objectives and bands."""
