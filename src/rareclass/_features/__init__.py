"""Fitted features, and the schema that computes them from a table. Nothing here learns."""
