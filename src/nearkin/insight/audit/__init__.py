"""The rows of a table that deserve a second look."""
