"""scikit-learn's own checks and tests, run on nearkin's estimators."""

import inspect
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import sklearn
from sklearn import impute, neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin

NAMES = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KNNImputer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]
IS_1_9 = sklearn.__version__.startswith("1.9")

# docs/scikit-learn.md gives the reasons.
DIFFERENCES = {
    "test_k_and_radius_neighbors_duplicates": 4,
    "test_kneighbors_brute_backend": 1,
    "test_neighbors_validate_parameters": 8,
    "test_radius_neighbors_brute_backend": 1,
}
READ_A_PRIVATE_ATTRIBUTE = ["test_auto_algorithm", "test_neighbors_minkowski_semimetric_algo_warn"]
MODULES = ["neighbors", "graph", "lof", "neighbors_pipeline"]


WEIGHTS_AS_COPIES = [
    f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
]


def expected_failures(estimator):
    if isinstance(estimator, nearkin.KNeighborsClassifier | nearkin.KNeighborsRegressor):
        reason = "a weight multiplies a row's vote, while duplicates of the row take more places"
        return dict.fromkeys(WEIGHTS_AS_COPIES, reason)
    if isinstance(estimator, nearkin.RadiusNeighborsClassifier) and estimator.radius == 1:
        reason = "the check's data leave a radius of 1 empty, which scikit-learn refuses too"
        return dict.fromkeys([*WEIGHTS_AS_COPIES, "check_class_weight_classifiers"], reason)
    return {}


@pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")
@parametrize_with_checks(
    [
        *(getattr(nearkin, name)() for name in NAMES),
        nearkin.KNeighborsClassifier(metric="gower"),
        nearkin.RadiusNeighborsClassifier(1.5, outlier_label="most_frequent"),
        nearkin.KNNImputer(metric="gower"),
        nearkin.AutoImputer(),
    ],
    expected_failed_checks=expected_failures,
    **{"xfail_strict": True} if IS_1_9 else {},
)
def test_estimator_checks(estimator, check):
    check(estimator)


def parameters(function):
    found = enumerate(inspect.signature(function).parameters.values())
    return {
        (place * (each.kind != each.KEYWORD_ONLY), each.name, each.kind, repr(each.default))
        for place, each in found
    }


@pytest.mark.parametrize("name", ["kneighbors_graph", "radius_neighbors_graph"])
def test_functions_have_scikit_learns_signatures(name):
    ours, theirs = (parameters(getattr(home, name)) for home in (nearkin, neighbors))
    assert [name for _, name, *_ in ours ^ theirs] == ["device"]


@pytest.mark.parametrize("name", NAMES)
def test_signatures_include_scikit_learns(name):
    ours, theirs = getattr(nearkin, name), getattr(impute if "Imputer" in name else neighbors, name)

    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if method == "__init__" or not method.startswith(("_", "set_", "fit_transform")):
            assert parameters(function) <= parameters(getattr(ours, method)), method


@pytest.mark.parametrize("name", ["CondensedNearestNeighbour", "OneSidedSelection"])
def test_imbalanced_learn_takes_the_classifier(name):
    sampler = getattr(pytest.importorskip("imblearn.under_sampling"), name)
    X = np.random.default_rng(0).normal(size=(60, 2))
    ours, theirs = (
        sampler(n_neighbors=home.KNeighborsClassifier(1), random_state=0)
        for home in (nearkin, neighbors)
    )
    assert np.array_equal(
        ours.fit_resample(X, X[:, 0] > 1)[0], theirs.fit_resample(X, X[:, 0] > 1)[0]
    )
    assert type(ours.estimators_[0]) is nearkin.KNeighborsClassifier


@pytest.mark.skipif(not IS_1_9, reason="counts the cases of 1.9")
def test_scikit_learns_own_tests(tmp_path):
    command = [
        sys.executable, "-m", "pytest", "--tb=no", "--junitxml=report.xml", "-p", "sklearn_plugin",
        "-k", f"not ({' or '.join(READ_A_PRIVATE_ATTRIBUTE)})",
        "--pyargs", "sklearn.impute.tests.test_knn",
        *(f"sklearn.neighbors.tests.test_{module}" for module in MODULES),
    ]  # fmt: skip
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    environment["OMP_NUM_THREADS"] = "1"  # other tests run beside it
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert f"from nearkin: {', '.join(sorted(NAMES))}, " in run.stdout, run.stdout + run.stderr

    cases = list(ElementTree.parse(tmp_path / "report.xml").iter("testcase"))
    ran = [case for case in cases if case.find("skipped") is None]
    failed = [case.get("name") for case in ran if len(case)]
    assert Counter(name.partition("[")[0] for name in failed) == DIFFERENCES
    assert len(ran) - len(failed) >= 712
