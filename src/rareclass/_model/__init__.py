"""The fitted state, and the changes to it that need no refit."""
