"""Cells of text as numbers, dates, levels and gaps."""
