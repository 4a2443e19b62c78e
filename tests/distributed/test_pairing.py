"""Rows keep their own targets and columns, whatever Dask has done to the frame."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearkin
from nearkin import distributed

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.random(600), "b": RNG.random(600), "key": RNG.integers(0, 7, 600)})
TABLE["y"], TABLE["weight"] = RNG.integers(0, 2, 600), RNG.integers(0, 2, 600)
COLUMNS = ["a", "b"]
SHUFFLES = {
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(7), "z": 0}), 3), on="key", broadcast=False
    ),
    "sort_values": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
}


@pytest.mark.parametrize("home", [distributed, nearkin])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_targets_and_weights_are_computed_together(home, shuffle):
    heavy = TABLE[TABLE["weight"] > 0]
    with dask.config.set(scheduler="threads", num_workers=4):
        frame = SHUFFLES[shuffle](dd.from_pandas(TABLE, 6))
        lazy = frame[COLUMNS], frame["y"], frame["weight"]
        model = home.KNeighborsClassifier(1).fit(*lazy)
        assert model.score(heavy[COLUMNS], heavy["y"]) == 1
        assert model.score(*lazy) == 1


@pytest.mark.parametrize("cells", [[True, False], [3, 14]])
def test_a_column_that_dask_made_text_keeps_its_levels(cells):
    X = pd.DataFrame({"x": TABLE["a"], "c": np.array([*cells, None], object)[TABLE["key"] % 3]})
    model = nearkin.KNeighborsClassifier(
        metric="gower", metric_params={"columns": {"c": "mismatch"}}
    )
    model.fit(X, TABLE["key"] % 3)
    assert_allclose(model.predict_proba(dd.from_pandas(X, 2)).compute(), model.predict_proba(X))


def test_every_method_of_a_local_model_matches_a_dask_frame_by_name():
    model = nearkin.KNeighborsRegressor(1).fit(TABLE[COLUMNS], TABLE["a"])
    frame = dd.from_pandas(TABLE[["b", "a"]], 3)
    assert model.score(frame, frame["a"]) == model.score(frame, TABLE["a"]) == 1
    assert model.kneighbors(frame)[1].ravel().tolist() == list(range(600))
