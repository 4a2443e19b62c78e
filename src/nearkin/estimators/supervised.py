"""What the classifiers and regressors share: who votes, and showing why."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from nearkin.core.errors import check_count
from nearkin.estimators.base import NeighborsEstimator
from nearkin.estimators.declaring import SearchParameters
from nearkin.estimators.parameters import check_radius
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries
from nearkin.explain.protocols import StoredRows
from nearkin.explain.result import Explanation
from nearkin.plain.explaining import explained, stored_rows
from nearkin.plain.queries import Rule, VotingRows
from nearkin.vote.tally import Weights, check_weights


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
        queries, rule, batches = self._voters(X)
        return self._explained(VotingRows(queries, rule, list(batches)), output, limit)

    def stored_rows(self, output: int = 0) -> StoredRows:
        """The training rows, for explanations and plots."""
        return stored_rows(self.model_, output)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _explained(self, voters: VotingRows, output: int, limit: int) -> Explanation:
        return explained(voters, self._estimates(voters), output, limit)

    def _voters(self, X: Any) -> VotingRows:
        raise NotImplementedError

    def _estimates(self, voters: VotingRows) -> list[np.ndarray]:
        """The probabilities or means of each of the model's votes."""
        return voters.tally()[0]


class NearestVoting(KNeighborsQueries, Voting):
    """The k nearest rows vote, and any that tie with the last of them."""

    def _voters(self, X: Any) -> VotingRows:
        check_weights(self.weights)
        queries, k = self._queries(X), check_count(self.n_neighbors)
        return VotingRows(queries, Rule(k, self.weights), queries.neighborhoods(k))


class RadiusVoting(RadiusQueries, Voting):
    """The rows within the radius vote."""

    def _voters(self, X: Any) -> VotingRows:
        check_weights(self.weights)
        queries, radius = self._queries(X), check_radius(self.radius)
        return VotingRows(queries, Rule(None, self.weights, radius), queries.within(radius))
