"""Exact confusion counts at many thresholds, and what is computed from them."""
