"""Plain k-nearest neighbours, with no learning: the model behind the scikit-learn estimators.

`encoding` turns the input into a matrix, `settings` fits the metric to it, and `model` stores and
indexes the rows. `queries` searches and votes, `donors` imputes gaps, and `densities` computes the
local outlier factor.
"""
