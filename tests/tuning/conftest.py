from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from nearkin import NeighborsSearchCV
from nearkin.search import Index
from nearkin.tuning.folds import Runner


@pytest.fixture(scope="session")
def tied_table():
    """Make rows on a small lattice, with duplicates and ties, and classes that depend on them."""

    def make(seed, rows=60, classes=3):
        rng = np.random.default_rng(seed)
        X = rng.integers(0, 4, (rows, 3)) / 10
        noisy = X.sum(axis=1) + rng.normal(0, 0.15, rows)
        return X, np.argsort(np.argsort(noisy)) * classes // rows

    return make


@pytest.fixture(scope="session")
def agrees():
    """Fit both searches, check that all their scores agree, and return nearkin's.

    Unless `swept` is false, no setting may be scored by itself. `refits` is the number of folds
    that are fitted one at a time.
    """

    def spied(method):
        return patch.object(Runner, method, autospec=True, side_effect=getattr(Runner, method))

    def compare(estimator, grid, X, y, fit=(), swept=True, refits=None, **options):
        with spied("_score_each") as score_each, spied("run") as run:
            ours = NeighborsSearchCV(estimator, grid, **options).fit(X, y, **dict(fit))
        assert score_each.called != swept
        assert refits in (None, run.call_count)
        theirs = GridSearchCV(estimator, grid, **options).fit(X, y, **dict(fit))
        assert list(ours.cv_results_) == list(theirs.cv_results_)
        assert ours.cv_results_["params"] == theirs.cv_results_["params"]
        for key, expected in theirs.cv_results_.items():
            if key.startswith(("split", "mean_test", "std_test", "mean_train")):
                assert_allclose(ours.cv_results_[key], expected, 1e-9, 1e-12, err_msg=key)
        if hasattr(theirs, "best_score_"):
            assert_allclose(ours.best_score_, theirs.best_score_, 1e-9, 1e-12)
        ours.reference = theirs
        return ours

    return compare


@pytest.fixture
def searches(monkeypatch):
    """The number of queries in each search made so far."""
    sizes, search = [], Index.neighborhoods

    def counted(index, Q, *args):
        sizes.append(Q.shape[0])
        return search(index, Q, *args)

    monkeypatch.setattr(Index, "neighborhoods", counted)
    return sizes
