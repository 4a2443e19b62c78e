"""The one vote and its weights."""
