"""`LocalOutlierFactor`, which finds the rows that lie in sparser regions than their neighbours."""

from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.core.codec import decode, encode, require
from nearkin.core.errors import InputError, check_count, warn
from nearkin.estimators.parameters import SearchParameters, declared
from nearkin.estimators.queries import KNeighborsQueries
from nearkin.plain.densities import Densities

_USUAL_OFFSET = -1.5  # the threshold in the paper that defined the factor
_FACTOR_BESIDE_DUPLICATES = 1e7


def _if_novelty(wanted: bool, method: str) -> Any:
    def check(estimator: "LocalOutlierFactor") -> bool:
        if bool(estimator.novelty) != wanted:
            raise AttributeError(
                f"{method} is not available when novelty={not wanted}. With novelty=False, "
                "fit_predict judges the training rows; with novelty=True, predict judges new ones."
            )
        return True

    return available_if(check)


@declared
class LocalOutlierFactor(OutlierMixin, SearchParameters, KNeighborsQueries):
    """Score each row by how much denser its neighbours lie than it does.

    The factor is near 1 inside a cluster of any density, and larger for an outlier.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many rows make a neighbourhood; at most all the others. Rows tied at the last distance
        share the places that are left.
    {search}
    contamination : "auto" or float, default="auto"
        The share of the training rows to call outliers, up to 0.5. "auto" calls those outliers
        whose factor is above 1.5.
    novelty : bool, default=False
        Whether to judge new rows, with `predict`, `decision_function` and `score_samples`, and not
        the training rows, with `fit_predict`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (rows,)
        Minus each training row's factor.
    offset_ : float
        The negative factor below which a row is an outlier.
    n_neighbors_ : int
        The number of neighbours that was used.
    {fitted}

    Examples
    --------
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [40]]).tolist()
    [1, 1, 1, 1, -1]
    """

    n_neighbors: int = 20
    _: KW_ONLY
    contamination: Any = "auto"
    novelty: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Remember the rows as `NearestNeighbors` does, and find each one's factor among them."""
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise InputError(f"contamination must be 'auto', or above 0 up to 0.5, not {share!r}.")
        k, model = check_count(self.n_neighbors), self._fitted(X)
        if (count := len(model.training)) < 2:
            raise InputError("X has 1 sample, and a row can only be an outlier among others.")
        if k > count:
            warn(f"n_neighbors is {k}, but X has {count} rows, so each has {count - 1} neighbours.")
        densities = Densities.fit(model, min(k, count - 1))
        if -densities.scores.min() > _FACTOR_BESIDE_DUPLICATES:
            warn(
                "Some rows have n_neighbors or more duplicates, which makes every row beside them "
                "an outlier. Drop the duplicates, or raise n_neighbors."
            )
        offset = _USUAL_OFFSET if share == "auto" else np.percentile(densities.scores, 100 * share)
        self.model_ = model
        self._keep(densities, offset)
        return self

    @_if_novelty(False, "fit_predict")
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give each training row -1 if it is an outlier and otherwise 1."""
        return self.fit(X)._predict()

    @_if_novelty(True, "predict")
    def predict(self, X: Any = None) -> np.ndarray:
        """-1 for each outlier among the rows of `X`, and 1 for the others."""
        return self._predict(X)

    @_if_novelty(True, "decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`, which is negative for an outlier."""
        return self._scores(X) - self.offset_

    @_if_novelty(True, "score_samples")
    def score_samples(self, X: Any) -> np.ndarray:
        """Minus each row's factor. A training row is its own neighbour here, unless `X` is None."""
        return self._scores(X)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | encode(self._densities) | {"offset": self.offset_}

    def restore_state(self, state: dict[str, Any]) -> None:
        super().restore_state(state)
        self._keep(decode(Densities, state), state["offset"])
        require(len(self._densities.scores) == self.model_.index.n_rows)

    def _keep(self, densities: Densities, offset: float) -> None:
        self._densities, self.n_neighbors_ = densities, densities.k
        self.negative_outlier_factor_, self.offset_ = densities.scores, float(offset)

    def _predict(self, X: Any = None) -> np.ndarray:
        return np.where(self._scores(X) < self.offset_, -1, 1)

    def _scores(self, X: Any) -> np.ndarray:
        queries = self._queries(X)
        return self.negative_outlier_factor_ if X is None else -self._densities.factors(queries)
