"""Loops generated as LLVM IR for the processor at hand."""
