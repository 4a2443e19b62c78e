"""Change the rows of a model: `adding` keeps its parameters, and `forgetting` learns them anew."""
