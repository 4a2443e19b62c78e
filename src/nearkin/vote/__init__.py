"""The weighted vote of a query's neighbours: reading the targets, and tallying them."""
