import pytest

from nearkin import AutoClassifier, AutoNeighbors, AutoRegressor, KNeighborsClassifier
from nearkin.explain.protocols import AutoPredictor, Classifier, Predictor, Updatable


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (AutoClassifier, {Predictor, Classifier, AutoPredictor, Updatable}),
        (AutoRegressor, {Predictor, AutoPredictor, Updatable}),
        (KNeighborsClassifier, {Predictor, Classifier}),
        (AutoNeighbors, set()),
    ],
)
def test_an_estimator_meets_its_protocols_even_before_fit(kind, expected):
    protocols = Predictor, Classifier, AutoPredictor, Updatable
    assert {protocol for protocol in protocols if isinstance(kind(), protocol)} == expected
