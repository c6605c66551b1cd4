"""Replays a log: refitting as time passes, with only the labels that were known by then."""
