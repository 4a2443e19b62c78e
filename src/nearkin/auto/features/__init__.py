"""The views of a row that a learned metric weighs."""
