"""Measurements of rareclass beside its peers. `python -m benchmarks --help` lists them."""
