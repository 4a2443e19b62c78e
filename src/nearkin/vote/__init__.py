"""The weighted vote of a query's neighbours: reading the targets, tallying, and deciding."""
