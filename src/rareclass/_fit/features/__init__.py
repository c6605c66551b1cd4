"""The passes over X that the search for features needs."""
