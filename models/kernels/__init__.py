"""Numba compilation, and the array structures that kernels read."""
