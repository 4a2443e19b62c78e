"""`score` for classifiers and regressors, local or distributed. It takes whatever `fit` takes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from nearkin.core.errors import InputError
from nearkin.estimators.lazy import computed
from nearkin.vote.targets import Labels, read_sample_weight, read_values


class ScoresAccuracy(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose every label is predicted. `X` is as for `predict`."""
        predicted, y, weights = _answered(self, X, y, sample_weight)
        predicted = predicted.reshape(len(predicted), -1)
        known = self.classes_ if predicted.shape[1] > 1 else [self.classes_]
        truth = Labels.read(y, len(predicted)).including(known)
        right = np.stack([classes[codes] for classes, codes in truth.outputs()], 1) == predicted
        return float(np.average(right.all(axis=1), weights=weights))


class ScoresR2(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as the mean over the outputs. `X` is as for `predict`."""
        from sklearn.metrics import r2_score

        predicted, y, weights = _answered(self, X, y, sample_weight)
        return float(r2_score(read_values(y, len(predicted)), predicted, sample_weight=weights))


def _answered(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, Any, Any]:
    predicted, y, sample_weight = computed(X, y, sample_weight, through=estimator.predict)
    weights = read_sample_weight(sample_weight, len(predicted))
    if not len(predicted) or (weights is not None and not weights.any()):
        raise InputError("X has no rows of weight above zero to score.")
    return predicted, y, weights
