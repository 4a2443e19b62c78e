"""scikit-learn's own checks and tests, run on nearkin's estimators."""

import inspect
import os
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest
from sklearn import impute, neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin

NAMES = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KNNImputer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
]

# docs/scikit-learn.md gives the reasons.
DIFFERENCES = {
    "test_k_and_radius_neighbors_duplicates": 4,
    "test_kneighbors_brute_backend": 1,
    "test_neighbors_validate_parameters": 8,
    "test_radius_neighbors_brute_backend": 1,
}


WEIGHTS_AS_COPIES = [
    f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
]


def expected_failures(estimator):
    if isinstance(estimator, nearkin.KNeighborsClassifier | nearkin.KNeighborsRegressor):
        reason = "a weight multiplies a row's vote, while copies of the row take more places"
        return dict.fromkeys(WEIGHTS_AS_COPIES, reason)
    if isinstance(estimator, nearkin.RadiusNeighborsClassifier) and estimator.radius == 1:
        reason = "the check's data leave a radius of 1 empty, which scikit-learn refuses too"
        return dict.fromkeys([*WEIGHTS_AS_COPIES, "check_class_weight_classifiers"], reason)
    return {}


@pytest.mark.filterwarnings("ignore:Some queries have no training row")
@parametrize_with_checks(
    [
        *(getattr(nearkin, name)() for name in NAMES),
        nearkin.KNeighborsClassifier(metric="gower"),
        nearkin.RadiusNeighborsClassifier(1.5, outlier_label="most_frequent"),
        nearkin.KNNImputer(metric="gower"),
    ],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_signatures_include_scikit_learns(name):
    ours, theirs = getattr(nearkin, name), getattr(impute if "Imputer" in name else neighbors, name)

    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [
            (place * (each.kind != each.KEYWORD_ONLY), each.name, each.kind, repr(each.default))
            for place, each in enumerate(found)
        ]

    for method, function in inspect.getmembers(theirs, inspect.isfunction):
        if method == "__init__" or not method.startswith(("_", "set_", "fit_transform")):
            assert set(parameters(function)) <= set(parameters(getattr(ours, method))), method


def test_scikit_learns_own_tests(shared, tmp_path):
    command = [
        sys.executable, "-m", "pytest", "-q", "--tb=no", "--junitxml=report.xml",
        "-p", "sklearn_swap", "--pyargs",
        "sklearn.neighbors.tests.test_neighbors", "sklearn.impute.tests.test_knn",
    ]  # fmt: skip
    environment = {**os.environ, "SWAP_MODULE": "nearkin", "PYTHONPATH": str(shared)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "swapped from nearkin" in run.stdout, run.stdout + run.stderr

    cases = list(ElementTree.parse(tmp_path / "report.xml").iter("testcase"))
    ran = [case for case in cases if case.find("skipped") is None]
    failed = [case.get("name") for case in ran if len(case)]
    assert Counter(name.partition("[")[0] for name in failed) == DIFFERENCES
    assert len(ran) - len(failed) >= 608
