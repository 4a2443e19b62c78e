"""A fitted estimator survives pickling, and its plain state."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import nearkin

RNG = np.random.default_rng(0)
ROWS = RNG.random((40, 3))
FRAME = pd.DataFrame({"x": np.where(ROWS[:, 0] < 0.2, np.nan, ROWS[:, 0]), "c": list("abcd") * 10})
CODES = RNG.integers(0, 3, 40)
WEIGHTS = {"sample_weight": CODES}


def plain(value):
    """A copy of `value`, which must hold only what a model file can."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        assert value.dtype.kind in "biuf"
        return value.copy()
    assert value is None or type(value) in (list, str, int, float, bool)
    return [plain(item) for item in value] if type(value) is list else value


def restored(model, state):
    twin = clone(model)
    twin.restore_state(state)
    return twin


def answers(model, X):
    if isinstance(model, nearkin.LocalOutlierFactor):
        return np.r_[model.decision_function(X), model.negative_outlier_factor_]
    if isinstance(model, nearkin.RadiusNeighborsTransformer):
        return model.transform(X).toarray()
    if isinstance(model, nearkin.NearestNeighbors | nearkin.KNeighborsTransformer):
        return model.kneighbors_graph(X, mode="distance").toarray()
    return np.asarray(model.predict(X) if hasattr(model, "predict") else model.transform(X))


@pytest.mark.parametrize(
    ("model", "X", "arguments"),
    [
        (nearkin.KNeighborsClassifier(metric="gower"), FRAME, {"y": FRAME["c"], **WEIGHTS}),
        (nearkin.KNeighborsClassifier(p=3), ROWS, {"y": np.c_[CODES, CODES[::-1]].astype("U1")}),
        (nearkin.KNeighborsClassifier(), ROWS.astype(np.float32), {"y": CODES.astype("M8[D]")}),
        (nearkin.RadiusNeighborsClassifier(class_weight={True: 3}), ROWS, {"y": CODES > 0}),
        (nearkin.KNeighborsRegressor(metric="mahalanobis"), ROWS, {"y": ROWS, **WEIGHTS}),
        (nearkin.RadiusNeighborsRegressor(), sparse.csr_array(ROWS), {"y": CODES}),
        (nearkin.NearestNeighbors(metric="precomputed"), nearkin.pairwise_distances(ROWS), {}),
        (nearkin.KNeighborsTransformer(metric="cosine"), ROWS, {}),
        (nearkin.RadiusNeighborsTransformer(radius=0.3, metric="gower"), FRAME, {}),
        (nearkin.LocalOutlierFactor(metric="gower", novelty=True, contamination=0.1), FRAME, {}),
        (nearkin.KNNImputer(metric="gower"), FRAME, {}),
    ],
)
def test_round_trips(model, X, arguments):
    expected = answers(model.fit(X, **arguments), X)
    for twin in (restored(model, plain(model.to_state())), pickle.loads(pickle.dumps(model))):
        assert_array_equal(answers(twin, X), expected, strict=True)
        assert twin.model_.kept is not None or twin.model_.training.rows is twin.model_.index.rows


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["rows"]["indices"].fill(3),
        lambda state: state["rows"]["indptr"].__setitem__(5, 10**6),
        lambda state: state["targets"]["codes"].fill(3),
        lambda state: state["targets"]["codes"].fill(-1),
        lambda state: state["targets"]["classes"][0].reverse(),
        lambda state: state["targets"].update(codes=state["targets"]["codes"][1:]),
        lambda state: state.update(rows=ROWS[:, :2]),
        lambda state: state.update(sample_weight=np.ones(39)),
        lambda state: state.update(targets=None),
        lambda state: state.update(targets=np.ones(40)),
    ],
)
def test_a_damaged_state_is_refused(damage):
    model = nearkin.KNeighborsClassifier().fit(sparse.csr_array(ROWS), CODES)
    state = plain(model.to_state())
    damage(state)
    with pytest.raises((ValueError, AttributeError)):
        restored(model, state)
