"""Learning which features to make, from counts and from samples of rows."""
