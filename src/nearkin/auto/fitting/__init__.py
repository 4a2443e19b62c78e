"""Fitting: from a training set to the models that serve each kind of query.

- `schemes` is the entry point. It fits a model for each way of holding rows out.
- `held_out` scores such a model on rows that it did not learn from.
- `selection` fits one model, choosing between the plain and the learned one.
- `forecasting` fits the model for later rows, and `leaks` finds columns that give the target away.
"""
