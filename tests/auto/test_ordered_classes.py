import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, load, save

OPINIONS = ["Too Little", "About Right", "Too Much"]


def polarised(labels):
    """Rows whose likeliest classes are the two ends."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    is_mild = rng.random(600) < np.where(X[:, 0] > 0.5, 0.8, 0.02)
    return X, np.array(labels)[np.where(is_mild, 1, 2 * rng.integers(2, size=600))]


def skips(model, X, labels):
    low, middle, high = model.predict_set(X)[:, [list(model.classes_).index(x) for x in labels]].T
    return np.mean(low & high & ~middle)


@pytest.mark.parametrize(
    ("labels", "prepare"),
    [
        (OPINIONS, lambda y: y),
        (["z", "a", "m"], lambda y: pd.Categorical(y, ["z", "a", "unused", "m"], ordered=True)),
        ([1, 2, 10], lambda y: pd.Series(y, name="star_rating")),
    ],
)
def test_a_set_of_ordered_classes_is_a_run(labels, prepare, tmp_path):
    X, y = polarised(labels)
    save(AutoClassifier().fit(X, prepare(y)), tmp_path / "model.kin")
    model = load(tmp_path / "model.kin")
    assert model.classes_.tolist() == sorted(labels)
    assert skips(model, X, labels) == skips(model.relearn(), X, labels) == 0
    assert model.predict_set(X).sum(axis=1).min() < 3
    assert np.array_equal(model.assess(X, 0.9).sets, model.predict_set(X))
    ends = {labels[0], labels[2]}
    assert all(set(answer.prediction_set) != ends for answer in model.explain(X[:10]))


def test_other_classes_may_be_skipped():
    X, y = polarised([0, 1, 2])
    assert skips(AutoClassifier().fit(X, y), X, [0, 1, 2]) > 0.3


def test_a_class_that_comes_later_takes_its_place_in_the_order():
    X, y = polarised(["z", "a", "m"])
    y = pd.Categorical(y, ["z", "a", "m"], ordered=True)
    model = AutoClassifier().fit(X[y != "a"], y[y != "a"])
    with pytest.warns(match="New among|drifted"):
        model.partial_fit(X[y == "a"], y[y == "a"])
    assert skips(model, X, ["z", "a", "m"]) == 0
