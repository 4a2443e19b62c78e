"""Compiled loops. The only package that knows Numba and LLVM."""
