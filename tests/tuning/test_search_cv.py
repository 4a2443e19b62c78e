import _thread
import pickle
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context, neighbors
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler, TargetEncoder

from nearkin import (
    InputError,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NeighborsSearchCV,
    RadiusNeighborsRegressor,
    pairwise_distances,
)
from nearkin.core import progress
from nearkin.tuning import folds, leave_out
from nearkin.tuning.sweep import CLASS_SCORES, MEAN_SCORES
from nearkin.vote.tally import WEIGHTS

seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=max(1, settings().max_examples // 15))
SMALL = {"n_neighbors": [1, 4], "weights": ["uniform", "distance"]}


def random_grid(seed):
    rng = np.random.default_rng(seed)
    return {
        "n_neighbors": rng.choice(np.arange(1, 30), 3, replace=False).tolist(),
        "weights": rng.choice(WEIGHTS, 2, replace=False).tolist(),
        "p": [rng.choice([1, 2, 3])],
    }


def random_weights(seed, rows=60):
    return {"sample_weight": np.random.default_rng(seed).choice([0, 0.5, 1, 1, 3], rows)}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
@few
@given(seed=seeds)
def test_class_scores_equal_grid_search(agrees, tied_table, classes, weighted, seed):
    X, y = tied_table(seed, 120, classes)
    scoring = [*CLASS_SCORES, *(["f1", "roc_auc"] if classes == 2 else [])]
    estimator = KNeighborsClassifier(class_weight="balanced" if weighted else None)
    fit = random_weights(seed, 120) if weighted else {}
    agrees(estimator, random_grid(seed), X, y, fit, scoring=scoring, refit="accuracy", cv=2)


@pytest.mark.parametrize("outputs", [(), (1,), (2,)])
@few
@given(seed=seeds, weighted=st.booleans())
def test_regression_scores_equal_grid_search(agrees, tied_table, outputs, seed, weighted):
    X, _ = tied_table(seed, 90)
    y = np.random.default_rng(seed).normal(size=(90, *outputs))
    fit, cv = random_weights(seed, 90) if weighted else {}, ShuffleSplit(2, random_state=0)
    scoring = list(MEAN_SCORES)
    agrees(KNeighborsRegressor(), random_grid(seed), X, y, fit, scoring=scoring, refit=False, cv=cv)


@pytest.mark.filterwarnings("ignore")
def test_classes_that_a_fold_lacks_are_scored_as_grid_search_does(agrees, tied_table):
    X, y = tied_table(0, classes=6)
    order, scoring = np.argsort(y), ["accuracy", "balanced_accuracy", "f1_macro", "f1_weighted"]
    labels = np.array(list("fedcba"))[y[order]]
    agrees(
        KNeighborsClassifier(), SMALL, X[order], labels, scoring=scoring, refit=False, cv=KFold(4)
    )


def test_results_are_laid_out_as_grid_search_does(agrees, tied_table):
    X, y = tied_table(1)
    grids = [SMALL, {"metric": ["cosine", "l1"], "p": [1, 2.5]}, {}]
    ours = agrees(KNeighborsClassifier(), grids, X, y, cv=3, return_train_score=True)
    for key, expected in ours.reference.cv_results_.items():
        if key.startswith(("param_", "rank_")):
            assert ours.cv_results_[key].tolist() == expected.tolist()
            assert ours.cv_results_[key].dtype == expected.dtype
    assert (ours.best_index_, ours.n_splits_) == (ours.reference.best_index_, 3)
    assert ours.best_params_ == ours.reference.best_params_
    assert (ours.cv_results_["mean_fit_time"] > 0).all()
    restored = pickle.loads(pickle.dumps(ours))
    assert_array_equal(restored.predict_proba(X), ours.reference.predict_proba(X))
    assert restored.score(X, y) == ours.reference.score(X, y)


def test_equivalent_settings_share_one_search_per_fold(tied_table, searches):
    grid = SMALL | {
        "metric": ["euclidean", "l1", "manhattan", "minkowski"],
        "p": [1, 2, 3],
        "algorithm": ["auto", "kd_tree", "brute"],
        "leaf_size": [10, 30],
    }
    NeighborsSearchCV(KNeighborsClassifier(), grid, cv=4).fit(*tied_table(0))
    assert len(searches) == 3 * 4


def test_each_step_is_fitted_once_per_fold_and_setting_on_training_rows(tied_table, monkeypatch):
    fits = []

    def spy(cls):
        original = cls.fit_transform

        def fit_transform(step, X, y):
            fits.append((cls, len(X)))
            return original(step, X, y)

        monkeypatch.setattr(cls, "fit_transform", fit_transform)

    spy(StandardScaler)
    spy(PCA)
    pipeline = Pipeline([("z", StandardScaler()), ("pca", PCA()), ("knn", KNeighborsClassifier())])
    grid = {"pca__n_components": [1, 2], "knn__n_neighbors": [1, 3], "knn__p": [1, 2]}
    NeighborsSearchCV(pipeline, grid, cv=3, refit=False).fit(*tied_table(0))
    assert fits == [(StandardScaler, 40), (PCA, 40), (PCA, 40)] * 3


def test_steps_can_be_swapped_skipped_and_written_in_place(agrees, tied_table):
    X, y = tied_table(2)
    pipeline = Pipeline([("scale", None), ("pca", PCA()), ("knn", KNeighborsRegressor())])
    grid = {
        "scale": [StandardScaler(copy=False), "passthrough", MinMaxScaler()],
        "pca__n_components": [1, 0.9],
        "knn": [KNeighborsRegressor(3), RadiusNeighborsRegressor(9)],
        "knn__weights": ["uniform", "gaussian"],
    }
    fit = {"knn__sample_weight": random_weights(0)["sample_weight"]}
    agrees(pipeline, grid, X * [1, 5, 25], y, fit, swept=False, cv=2, refit=False)


def test_a_step_whose_fit_transform_differs_from_its_transform(agrees, tied_table):
    encoder = TargetEncoder(cv=KFold(3, shuffle=True, random_state=0))
    pipeline = Pipeline([("encode", encoder), ("knn", KNeighborsClassifier())])
    X, y = tied_table(3, classes=2)
    agrees(pipeline, {"knn__n_neighbors": [1, 5]}, X, y, cv=2, return_train_score=True)


def test_any_scorer_works_from_the_same_search(agrees, tied_table, searches):
    def own(pipeline, X, y):
        assert X.shape[1] == 3
        return (pipeline.predict(X) == y).mean() - pipeline[-1].n_neighbors / 100

    X, y = tied_table(4, classes=2)
    scoring = {"own": own, "f2": make_scorer(fbeta_score, beta=2), "mcc": "matthews_corrcoef"}
    scoring["accuracy"] = "accuracy"
    pipeline = Pipeline([("pca", PCA(2)), ("knn", KNeighborsClassifier())])
    grid = {"knn__n_neighbors": [7, 1, 4], "knn__weights": ["distance", lambda d: 1 / (1 + d)]}
    ours = agrees(pipeline, grid, X, y, scoring=scoring, swept=False, refit="own", cv=3)
    searches.clear()
    ours.fit(X, y)
    assert len(searches) == 3


def test_a_function_may_give_several_scores_and_choose_the_best(agrees, tied_table):
    def both(model, X, y):
        return {"plain": model.score(X, y), "reversed": model.score(X[::-1] + 0.1, y)}

    def worst(results):
        return results["mean_test_plain"].argmin()

    ours = agrees(
        KNeighborsClassifier(), SMALL, *tied_table(5), swept=False, scoring=both, refit=worst, cv=2
    )
    assert ours.multimetric_
    assert ours.best_params_ == ours.reference.best_params_


def test_scorers_get_sample_weights_if_they_take_them(agrees, tied_table):
    scoring = ["neg_max_error", "explained_variance", "r2"]
    X, y = tied_table(6)
    with pytest.warns(UserWarning, match="sample_weight"):
        agrees(
            KNeighborsRegressor(),
            SMALL,
            X,
            y,
            random_weights(1),
            swept=False,
            scoring=scoring,
            refit=False,
        )


@pytest.mark.parametrize(
    "convert", [sparse.csr_array, pd.DataFrame, pl.DataFrame, np.ndarray.tolist]
)
@pytest.mark.parametrize("scoring", [None, "recall_macro"])
def test_kinds_of_table(agrees, tied_table, convert, scoring):
    X, y = tied_table(7)
    fit = {"groups": np.arange(60) % 7}
    agrees(
        KNeighborsClassifier(),
        SMALL,
        convert(X),
        list(y),
        fit,
        not scoring,
        cv=GroupKFold(2),
        scoring=scoring,
    )


def test_precomputed_distances_and_several_outputs(agrees, tied_table):
    X, y = tied_table(8, classes=2)
    agrees(KNeighborsClassifier(metric="precomputed"), SMALL, pairwise_distances(X), y, cv=2)
    agrees(KNeighborsClassifier(), SMALL, X, np.column_stack([y, y[::-1]]), swept=False, cv=2)


def test_a_mixed_frame_under_gower(agrees, examples):
    birds = pd.read_csv(examples / "penguins.csv")
    grid = SMALL | {"metric_params": [None, {"weights": {"island": 0.1}}]}
    estimator = KNeighborsClassifier(metric="gower")
    ours = agrees(estimator, grid, birds.drop(columns="species"), birds["species"], cv=3)
    assert ours.feature_names_in_[0] == "island"


def test_a_subclass_is_refitted_for_every_setting(agrees, tied_table):
    class Doubled(KNeighborsRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    agrees(Doubled(), SMALL, *tied_table(9), swept=False, cv=2)


def test_it_nests_inside_cross_validation(tied_table):
    search = NeighborsSearchCV(KNeighborsClassifier(), SMALL, cv=2)
    assert clone(search).get_params()["estimator__n_neighbors"] == 5
    assert cross_val_score(search, *tied_table(0), cv=2).mean() > 0.4


@pytest.mark.filterwarnings("ignore:.*finite", "ignore:Scoring failed")
@pytest.mark.parametrize("error_score", [np.nan, -1])
def test_a_failure_costs_only_its_own_settings(agrees, tied_table, error_score):
    def fussy(distances):
        return np.ones_like(distances) * (distances.shape[1] < 3)

    grid = {"n_neighbors": [1, 4], "weights": ["uniform", fussy], "metric": ["l2", "haversine"]}
    with pytest.warns(FitFailedWarning) as caught:
        ours = agrees(
            KNeighborsClassifier(), grid, *tied_table(0), swept=False, cv=2, error_score=error_score
        )
    assert "zero weight to every neighbour" in str(caught[0].message)
    ranks = [search.cv_results_["rank_test_score"] for search in (ours, ours.reference)]
    assert_array_equal(*ranks)
    with pytest.raises(InputError, match="zero weight"):
        ours.set_params(error_score="raise").fit(*tied_table(0))


@pytest.mark.parametrize(("module", "cv"), [(folds, 2), (leave_out, LeaveOneOut())])
def test_a_fault_in_the_sweep_is_not_hidden(tied_table, monkeypatch, module, cv):
    monkeypatch.setattr(module, "sweep", lambda *args, **kwargs: [][0])
    with pytest.raises(IndexError):
        NeighborsSearchCV(KNeighborsClassifier(), SMALL, cv=cv).fit(*tied_table(0))


@pytest.mark.parametrize("in_fit", [False, True])
def test_routed_weights_go_where_they_are_requested(tied_table, in_fit):
    X, y = tied_table(0)
    with config_context(enable_metadata_routing=True):
        estimator = KNeighborsClassifier().set_fit_request(sample_weight=in_fit)
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=not in_fit)
        ours, theirs = (
            search(estimator, SMALL, scoring=scorer, cv=GroupKFold(2))
            .fit(X, y, groups=np.arange(60) % 4, **random_weights(0))
            .cv_results_["mean_test_score"]
            for search in (NeighborsSearchCV, GridSearchCV)
        )
    assert_array_equal(ours, theirs)


def test_too_large_a_k_is_refused_before_any_work(tied_table):
    pipeline = make_pipeline(FunctionTransformer(pytest.fail), KNeighborsClassifier())
    search = NeighborsSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [1, 49]})
    with pytest.raises(InputError, match="goes up to 49, but fold 0 has only 48 training rows"):
        search.fit(*tied_table(0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": neighbors.KNeighborsClassifier()}, "Import the estimator from nearkin"),
        ({"param_grid": {"n_neighbors": [0]}}, "n_neighbors must be a whole number"),
        ({"param_grid": {"weights": ["near"]}}, "weights must be one of"),
        ({"param_grid": {"metric": ["none"]}}, "Unknown metric"),
        ({"param_grid": {"k": [1]}}, "Invalid parameter 'k'"),
        ({"param_grid": []}, "holds no grid"),
        ({"scoring": ["accuracy", "f1_macro"]}, "refit must say which decides"),
        ({"scoring": lambda model, X, y: "good"}, "must return a number"),
        ({"refit": lambda results: 99}, "position in cv_results_"),
        ({"cv": []}, "no folds"),
        ({"error_score": "ignore"}, "error_score must be"),
    ],
)
def test_mistakes_are_named(tied_table, changes, message):
    search = NeighborsSearchCV(KNeighborsClassifier(), SMALL).set_params(**changes)
    with pytest.raises(ValueError, match=message):
        search.fit(*tied_table(0))


def test_a_weight_for_no_step_is_refused(tied_table):
    search = NeighborsSearchCV(Pipeline([("knn", KNeighborsClassifier())]), {})
    with pytest.raises(InputError, match="knn__sample_weight"):
        search.fit(*tied_table(0), sample_weight=np.ones(60))


@pytest.mark.parametrize("scoring", [None, "recall_macro"])
def test_progress_adds_up_to_its_total(tied_table, scoring):
    left = {}

    @contextmanager
    def listener(label, total):
        left[label] = total
        yield lambda steps: left.update({label: left[label] - steps})

    search = NeighborsSearchCV(KNeighborsClassifier(), SMALL | {"p": [1, 2]}, scoring=scoring)
    with progress.listening(listener):
        search.fit(*tied_table(0))
    assert left["Scoring the settings"] == 0


def test_a_terminal_gets_a_bar_and_a_pipe_gets_nothing(tied_table, monkeypatch, capsys):
    search = NeighborsSearchCV(KNeighborsClassifier(), {"p": range(1, 20)}, verbose=1)
    search.fit(*tied_table(0))
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    search.fit(*tied_table(0))
    assert "Scoring the settings" in capsys.readouterr().err


def test_ctrl_c_is_not_taken_for_a_failed_setting(tied_table, request):
    # A shell starts a background job with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    calls = []

    def interrupted(model, X, y):
        calls.append(model.n_neighbors)
        _thread.interrupt_main()
        return 0

    with pytest.raises(KeyboardInterrupt):
        NeighborsSearchCV(KNeighborsClassifier(), SMALL, scoring=interrupted).fit(*tied_table(0))
    assert calls == [1]
    assert not any(isinstance(thread, threading.Timer) for thread in threading.enumerate())
