"""The kinds of column: how to know each, read it and encode it."""
