"""The Auto estimators: they take a raw table, and learn how to compare its rows.

A learned model has five stages. `ensemble.py` takes a row through them, and docs/auto.md says why
each is there::

    table → encoder → additive model (GAM) → metric → local vote and fit → calibration

1. `encoder` turns cells into numbers, and `training_set` holds the stored rows so encoded.
2. `gam` fits a generalised additive model, which is a first, smooth answer.
3. `metric` learns a distance between rows, by neighbourhood components analysis (NCA).
4. `vote` finds a query's nearest rows and corrects their vote by kernel ridge regression. `heads`
   and `blend` turn the result into probabilities or a value, and `balance` makes values add up.
5. `calibration` turns that into a conformal distribution or set.

`task` holds all that differs between classification and regression. `model` puts the stages
together, or the `plain` k-nearest-neighbour vote where learning does not help. `fitting` chooses
between the two. For later rows, `forecaster` starts from a subject's own `past`, and takes only the
change through those stages. `monotone` columns bypass them, as an offset. `counterfactuals` finds
what would reverse a decision, `updating` adds and forgets rows, and `estimators` is scikit-learn's
interface.
"""

from nearkin.auto.estimators import AutoClassifier, AutoEstimator, AutoRegressor
from nearkin.explain.protocols import Assessment, HeldOut

__all__ = ["Assessment", "AutoClassifier", "AutoEstimator", "AutoRegressor", "HeldOut"]
