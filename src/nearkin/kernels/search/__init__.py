"""The loops behind the search."""
