"""The flat arrays that the kernels read."""
