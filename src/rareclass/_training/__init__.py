"""A fit: which rows each round gets, how they are weighted, and the order of the stages."""
