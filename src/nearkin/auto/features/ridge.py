"""The slopes of one text's terms, or of one long vector's parts, under one prior variance."""

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.kernels.learning import backfit

Columns = tuple[np.ndarray, np.ndarray, np.ndarray]  # the parts of a CSC matrix


def by_term(terms: sparse.csr_array) -> Columns:
    own = sparse.csc_array(terms)
    return own.indptr.astype(np.uint64), own.indices.astype(np.uint32), own.data.astype(np.float32)


class Ridge:
    """Terms overlap too much to count their degrees of freedom one by one.

    So the same steps are taken towards random signs, and how well those are fitted gives the count.
    """

    def __init__(self, terms: Columns, n_rows: int) -> None:
        self.terms = terms
        self.slopes = np.zeros((len(terms[0]) - 1, 2))  # for the target, and for the signs
        self.freedom, self.own_fit = 0.0, np.zeros(1, np.float32)
        self.variance = recipe.TREND_SPREAD * n_rows / (np.square(terms[2]).sum(dtype=float) or 1.0)

    def step(
        self,
        weights: np.ndarray,
        pulls: np.ndarray,
        trend: np.ndarray,
        signs: np.ndarray,
        signs_fitted: np.ndarray,
    ) -> None:
        """It updates `pulls`, `trend` and `signs_fitted`, which all blocks of terms share."""
        probe = signs * np.sqrt(weights)
        before = np.column_stack([weights, pulls, probe - weights * signs_fitted, weights])
        after = before.copy()
        backfit.step_terms(*self.terms, 1 / self.variance, self.slopes, after.ravel())
        rises = (before - after).T[1:3] / np.maximum(weights, 1e-30)
        pulls[:], self.own_fit = after[:, 1], self.own_fit + rises[1]
        trend += rises[0]
        signs_fitted += rises[1]
        self.freedom = max(float((probe * self.own_fit).sum()), 1e-3)

    def update_variance(self) -> float:
        """Returns the degrees of freedom."""
        squares = float(np.square(self.slopes[:, 0]).sum())
        self.variance = max(recipe.TERM_OVERLAP * squares / self.freedom, 1e-9)
        return self.freedom
