"""What the classifiers and regressors share: fitting, voting, explaining and scoring."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from nearkin.core.errors import InputError, check_count
from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.lazy import computed
from nearkin.estimators.parameters import SearchParameters, check_radius
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries
from nearkin.explain.protocols import StoredRows
from nearkin.explain.result import Explanation
from nearkin.plain.explaining import explained, stored_rows
from nearkin.plain.queries import Rule, VotingRows
from nearkin.vote.tally import Weights, check_weights
from nearkin.vote.targets import Labels, read_sample_weight, read_values


class Voting(SearchParameters, NeighborsEstimator):
    """An estimator whose answers are votes of training rows."""

    weights: Weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Remember a copy of the training rows and their targets.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (rows, columns)
            Under `metric="precomputed"`, the distances between the rows.
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            What multiplies each row's vote. A row of weight zero is left out.
        """
        self.model_ = self._fitted(X, y, sample_weight)
        return self

    def explain(self, X: Any, *, limit: int = 10, output: int = 0) -> Explanation:
        """Show the training rows behind each answer, and what each adds to it.

        Parameters
        ----------
        X : table or None
            The queries. None stands for the training rows, each without itself.
        limit : int, default=10
            The most neighbours to list for a query. The others are summed up.
        output : int, default=0
            Which output to explain, if there are several.
        """
        queries, rule, batches = self._voting_rows(X)
        return self._explained(VotingRows(queries, rule, list(batches)), output, limit)

    def stored_rows(self, output: int = 0) -> StoredRows:
        """The training rows, for explanations and plots."""
        return stored_rows(self.model_, output)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _explained(self, voting: VotingRows, output: int, limit: int) -> Explanation:
        return explained(voting, self._estimates(voting), output, limit)

    def _voting_rows(self, X: Any) -> VotingRows:
        raise NotImplementedError

    def _estimates(self, voting: VotingRows) -> list[np.ndarray]:
        """The probabilities or means of each of the model's votes."""
        return voting.tally()[0]


class NearestVoting(KNeighborsQueries, Voting):
    """An estimator in which the k nearest rows vote, with any that tie with the last of them."""

    def _voting_rows(self, X: Any) -> VotingRows:
        check_weights(self.weights)
        queries, k = self._queries(X), check_count(self.n_neighbors)
        return VotingRows(queries, Rule(k, self.weights), queries.neighborhoods(k))


class RadiusVoting(RadiusQueries, Voting):
    """An estimator in which the rows within a radius vote."""

    def _voting_rows(self, X: Any) -> VotingRows:
        check_weights(self.weights)
        queries, radius = self._queries(X), check_radius(self.radius)
        return VotingRows(queries, Rule(None, self.weights, radius), queries.within(radius))


class ScoresAccuracy(ClassifierMixin):
    """A classifier's `score`, which takes whatever `fit` takes, Dask collections included."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose every label is predicted. `X` is as for `predict`."""
        predicted, y, weights = _answered(self, X, y, sample_weight)
        predicted = predicted.reshape(len(predicted), -1)
        known = self.classes_ if predicted.shape[1] > 1 else [self.classes_]
        truth = Labels.read(y, len(predicted)).including(known)
        right = np.stack([classes[codes] for classes, codes in truth.outputs()], 1) == predicted
        return float(np.average(right.all(axis=1), weights=weights))


class ScoresR2(RegressorMixin):
    """A regressor's `score`, which takes whatever `fit` takes, Dask collections included."""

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
