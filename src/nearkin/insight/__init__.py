"""How good a model is, and which rows look wrong, as plain data."""
