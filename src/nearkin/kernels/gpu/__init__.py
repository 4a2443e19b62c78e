"""Triton kernels for an NVIDIA GPU. Only a search with `device="cuda"` imports them."""
