"""Judges any model: reports, and experiments over splits."""
