"""Looks inside a fitted model: its reasons, and whether new rows have drifted."""
