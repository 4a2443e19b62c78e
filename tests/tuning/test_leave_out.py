import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NeighborsSearchCV,
    pairwise_distances,
)

seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=max(1, settings().max_examples // 10))
GRID = {"n_neighbors": [1, 4], "weights": ["uniform", "distance"]}
ERROR = "neg_mean_absolute_error"


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 2, 1: 1, 2: 1}])
@few
@given(seed=seeds)
def test_leaving_one_out_equals_refitting(agrees, tied_table, class_weight, seed):
    X, y = tied_table(seed, 24)
    X[:6] = X[6:12]
    agrees(KNeighborsClassifier(class_weight=class_weight), GRID, X, y, refits=0, cv=LeaveOneOut())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@few
@given(seed=seeds)
def test_leaving_a_group_out_equals_refitting(agrees, tied_table, class_weight, seed):
    X, y = tied_table(seed, 100)
    X[:50] = 0.1
    rng = np.random.default_rng(seed)
    fit = {"groups": rng.choice(list("dacb"), 100), "sample_weight": rng.choice([0, 1, 2, 2], 100)}
    scoring = ["accuracy", "balanced_accuracy", "f1_macro"]
    estimator = KNeighborsClassifier(class_weight=class_weight)
    options = {"cv": LeaveOneGroupOut(), "scoring": scoring, "refit": False}
    agrees(estimator, GRID, X, y, fit, refits=4 if class_weight else 0, **options)


@pytest.mark.parametrize(
    ("metric", "refits"),
    [("mahalanobis", 20), ("seuclidean", 20), ("gower", 4), ("precomputed", 0)],
)
def test_metrics_that_are_fitted_or_given(agrees, metric, refits):
    rng = np.random.default_rng(0)
    X, y = rng.standard_cauchy((20, 2)), rng.normal(size=20)
    X = pairwise_distances(X) if metric == "precomputed" else X
    agrees(
        KNeighborsRegressor(metric=metric),
        GRID,
        X,
        y,
        refits=refits,
        cv=LeaveOneOut(),
        scoring=ERROR,
    )


@pytest.mark.parametrize("params", [None, {"missing": "skip"}])
def test_gaps_rare_levels_and_a_row_with_no_neighbour(agrees, params):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"size": rng.normal(size=20), "kind": [*"aab" * 6, "c", "a"]})
    X.loc[:3, "size"] = np.nan
    X.loc[3:5, "kind"] = None
    estimator = KNeighborsRegressor(metric="gower", metric_params=params)
    agrees(estimator, GRID, X, rng.normal(size=20), cv=LeaveOneOut(), scoring=ERROR)


def test_steps_and_other_scorers_are_refitted(agrees, tied_table):
    X, y = tied_table(0, 15)
    pipeline = Pipeline([("scale", None), ("knn", KNeighborsRegressor())])
    grid = {"scale": [None, StandardScaler()], "knn__n_neighbors": [1, 3]}
    agrees(pipeline, grid, X, y, cv=LeaveOneOut(), scoring=ERROR)
    agrees(
        KNeighborsRegressor(), GRID, X, y, cv=LeaveOneOut(), scoring="neg_max_error", swept=False
    )


@pytest.mark.parametrize(
    ("options", "sizes"),
    [({}, [60]), ({"class_weight": "balanced"}, [20, 20, 20]), ({"metric": "gower"}, [59, 1])],
)
def test_each_row_is_searched_for_once(tied_table, searches, options, sizes):
    X, y = tied_table(0)
    X[7, 0] = 5  # the only row that a range depends on
    NeighborsSearchCV(KNeighborsClassifier(**options), GRID, cv=LeaveOneOut()).fit(X, y)
    assert searches == sizes


def test_log_loss_is_defined_for_a_single_row(tied_table):
    X, y = tied_table(0)
    search = NeighborsSearchCV(
        KNeighborsClassifier(9), {}, cv=LeaveOneOut(), scoring="neg_log_loss"
    )
    left_out = KNeighborsClassifier(9).fit(X, y).predict_proba(None)
    assert_allclose(search.fit(X, y).best_score_, -log_loss(y, left_out))


def test_no_setting_is_chosen_by_a_score_that_is_undefined(tied_table):
    with pytest.raises(InputError, match="R² needs two test rows"):
        NeighborsSearchCV(KNeighborsRegressor(), GRID, cv=LeaveOneOut()).fit(*tied_table(0))
