"""Fitted rounds in the forms in which they are scored, saved and passed between devices."""
