"""Score many settings from one search."""
