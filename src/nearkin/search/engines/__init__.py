"""The ways to search, and the choice among them."""
