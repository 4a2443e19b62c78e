"""Arrays in, neighbours out."""
