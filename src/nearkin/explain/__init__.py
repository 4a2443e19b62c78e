"""The rows behind an answer."""
