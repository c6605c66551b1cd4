"""What needs nothing else of ours: arrays, messages, progress, randomness and drawing."""
