"""Exact search on an NVIDIA GPU, which needs PyTorch and Triton.

The GPU is only a filter. For each query it lists the rows that score below some floor. The CPU
measures those in float64, with the code that every other engine uses, so the answers are the same
to the last bit. If the filter's limit for the reach that was found lies below the floor, no other
row can be a neighbour. If not, the query asks for a longer list.
"""
