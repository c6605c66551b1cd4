"""Makes a model from a source of rows."""
