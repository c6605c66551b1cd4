"""Dask arrays and frames. Each partition is worked on where it lies, as any other table is."""
