"""Benchmarks for a GPU. `scripts/gpu-check` runs them."""
