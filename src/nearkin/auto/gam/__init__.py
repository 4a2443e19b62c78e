"""Stage 2: a generalised additive model (GAM) of the target.

It gives a smooth first answer, says which columns matter, and is the only stage that reads the
words of a text. The neighbours then need only explain what it leaves.

- `features` turns encoded columns into positions among knots or levels.
- `model` is the fitted sum of effects, and `extrapolation` continues it past the training range.
- `backfitting` fits it, with each effect shrunk by empirical Bayes.
- `interactions` screens its residuals for change points, pairs of numbers and crosses.
- `cross_fitting` chooses the link and the features, and fits the model without each fold.
"""
