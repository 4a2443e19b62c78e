"""A model fitted on one machine, asked about a Dask collection."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin


@pytest.fixture(scope="module")
def birds(examples):
    return pd.read_csv(examples / "penguins.csv").dropna(subset="body_mass_g")


@pytest.mark.parametrize(
    ("name", "options", "target", "methods"),
    [
        ("KNeighborsClassifier", {"metric": "gower"}, "species", ["predict", "predict_proba"]),
        ("RadiusNeighborsRegressor", {"metric": "gower"}, "body_mass_g", ["predict"]),
        ("AutoClassifier", {}, "species", ["predict", "predict_proba", "predict_set"]),
        ("AutoRegressor", {}, "body_mass_g", ["predict", "predict_interval"]),
    ],
)
def test_a_frame_with_an_empty_partition(birds, name, options, target, methods):
    model = getattr(nearkin, name)(**options).fit(birds.drop(columns=target), birds[target])
    frame = dd.from_pandas(birds, npartitions=4)
    for method in methods:
        lazy = getattr(model, method)(frame[frame["species"] != "Adelie"])
        expected = getattr(model, method)(birds[birds["species"] != "Adelie"])
        assert isinstance(lazy, da.Array)
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        (assert_allclose if lazy.dtype == float else assert_array_equal)(lazy.compute(), expected)


def test_an_array_cut_both_ways_with_several_outputs():
    rng = np.random.default_rng(0)
    X, y = rng.random((30, 4)), rng.integers(0, [2, 3], (30, 2))
    model, lazy = nearkin.KNeighborsClassifier().fit(X, y), da.from_array(X, (7, 3))
    assert model.predict(lazy).chunks == ((7, 7, 7, 7, 2), (2,))
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    tables = dask.compute(*model.predict_proba(lazy))
    assert_array_equal(np.hstack(tables), np.hstack(model.predict_proba(X)))


def test_later_fits_do_not_change_a_lazy_answer():
    model = nearkin.KNeighborsRegressor(1).fit([[5]], [1])
    answer = model.predict(da.zeros((1, 1)))
    model.partial_fit([[0]], [2]).fit([[0]], [3])
    assert answer.compute() == 1


def test_an_absent_column_is_refused_before_anything_is_computed(birds):
    model = nearkin.KNeighborsClassifier(metric="gower").fit(
        birds[["island", "sex"]], birds["year"]
    )
    with pytest.raises(nearkin.InputError, match="sex"):
        model.predict(dd.from_pandas(birds[["island"]], npartitions=2))
