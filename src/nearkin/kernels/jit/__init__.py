"""Compiling and caching kernels, and the machine operations that Numba lacks."""
