import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from nearkin import KNeighborsClassifier, NeighborsSearchCV
from nearkin.search import Index, LeaveOut, fit_metric
from nearkin.search.engines import batches
from nearkin.tuning.sweep import sweep
from nearkin.vote.tally import ClassVote

import naive

REFERENCES = {
    "neg_brier_score": lambda y, p: -metrics.brier_score_loss(y, p),
    "neg_log_loss": lambda y, p: -metrics.log_loss(y, p),
    "f1_macro": lambda y, p: metrics.f1_score(y, p.argmax(axis=1), average="macro"),
}


@pytest.mark.parametrize("score", REFERENCES)
def test_folds_that_straddle_batches_match_the_reference(score, monkeypatch):
    monkeypatch.setattr(batches, "ENTRIES_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    X, y, folds = rng.random((90, 2)), rng.integers(0, 3, 90), rng.integers(0, 2, 90)
    ks, weightings = [1, 2, 9], ["distance", "distance_squared"]
    found = list(
        Index(X, fit_metric("euclidean", X)).neighborhoods(X, 9, LeaveOut(*[np.arange(90)] * 2))
    )
    assert len(found) > 3
    table = sweep(found, ClassVote(y, 3), y, ks, weightings, [score], folds=folds)[score]

    matrix = naive.distances(X, X) + np.diag(np.full(90, np.inf))
    for fold, weighting, step in np.ndindex(2, 2, 3):
        shares = naive.shares(matrix, ks[step], weightings[weighting])
        probabilities = (shares @ np.eye(3)[y]).clip(max=1)
        expected = REFERENCES[score](y[folds == fold], probabilities[folds == fold])
        assert_allclose(table[fold, weighting, step], expected)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_memory_follows_rows_and_neighbours_and_not_classes():
    y = np.arange(30_000) % 10_000
    X = y[:, None] + np.random.default_rng(0).random((30_000, 1)) / 3
    scoring = ["accuracy", "f1_macro", "neg_brier_score", "neg_log_loss"]
    halves = [(np.arange(20_000), np.arange(20_000, 30_000))]
    search = NeighborsSearchCV(
        KNeighborsClassifier(),
        {"n_neighbors": [2, 9]},
        scoring=scoring,
        refit="accuracy",
        cv=halves,
    )
    KNeighborsClassifier().fit(X, y).predict(X)  # compiles
    tracemalloc.start()
    try:
        assert search.fit(X, y).best_estimator_.score(None, y) == 1
        assert tracemalloc.get_traced_memory()[1] < 100e6  # a column for each class takes 800 MB
    finally:
        tracemalloc.stop()
