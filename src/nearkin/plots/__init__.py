"""Matplotlib plots of a fitted model, its predictions and its tuning.

Every function takes the axes to draw on as `ax`, makes a figure if there are none, and returns the
axes. A model is any of nearkin's classifiers and regressors, a fitted search over one, or a
`Pipeline` that ends in one; a pipeline is drawn in the columns that its last step sees.
"""

from nearkin.plots.effects import column_effect, regression_curve
from nearkin.plots.errors import calibration, confusion_matrix, predicted_vs_actual
from nearkin.plots.maps import neighbors, row_map
from nearkin.plots.regions import decision_regions
from nearkin.plots.tuning import score_curve
from nearkin.plots.weights import column_weights

__all__ = [
    "calibration",
    "column_effect",
    "column_weights",
    "confusion_matrix",
    "decision_regions",
    "neighbors",
    "predicted_vs_actual",
    "regression_curve",
    "row_map",
    "score_curve",
]
