import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import impute

from nearkin import InputError, KNNImputer
from nearkin.plain import donors

import naive


def reference(X, queries, k, weights, metric, **params):
    matrix, filled = naive.distances(queries, X, metric, **params), queries.copy()
    for column, values in enumerate(X.T):
        known, gaps = ~np.isnan(values), np.isnan(queries[:, column])
        shares = naive.shares(matrix[gaps][:, known], min(k, known.sum()), weights)
        shares[~shares.any(axis=1)] = 1 / known.sum()
        if params and params["columns"][column] == "mismatch":
            levels = np.unique(values[known])
            votes = shares @ (values[known, None] == levels)
            filled[gaps, column] = levels[votes.round(10).argmax(axis=1)]
        else:
            filled[gaps, column] = shares @ values[known]
    return filled


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 8),
    st.sampled_from(["uniform", "distance"]),
    st.sampled_from(["nan_euclidean", "gower"]),
)
def test_equals_the_reference_with_ties_duplicates_and_gaps_that_cluster(seed, k, weights, metric):
    rng = np.random.default_rng(seed)
    table = rng.integers(0, rng.choice([2, 5, 1000]), (rng.choice([60, 400]), 4)).astype(float)
    gaps = rng.random(table.shape) < rng.choice([0, 0.1, 0.5, 0.9], 4)
    gaps[:, 1] |= table[:, 0] < np.median(table[:, 0])
    gaps[-1] = False
    table[gaps] = np.nan
    queries, X = table[:45], table[30:]
    params = {"columns": ["absolute", "mismatch"] * 2} if metric == "gower" else {}
    imputer = KNNImputer(n_neighbors=k, weights=weights, metric=metric, metric_params=params)
    expected = reference(X, queries, k, weights, metric, **params)
    assert_allclose(imputer.fit(X).transform(queries), expected, atol=1e-9)
    assert_allclose(imputer.fit(X[::-1]).transform(queries[:7]), expected[:7], atol=1e-9)


@pytest.fixture
def holed():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((200, 6)) < 0.15, np.nan, rng.normal(size=(200, 6)))
    X[:, 2], X[:, 4] = np.nan, rng.normal(size=200)
    return X


def test_small_blocks_change_nothing(holed, monkeypatch):
    expected = KNNImputer().fit_transform(holed)
    monkeypatch.setattr(donors, "_CELLS_AT_ONCE", 100)
    monkeypatch.setattr(donors, "_ENTRIES_AT_ONCE", 7)
    assert_array_equal(KNNImputer().fit_transform(holed), expected)


@pytest.mark.parametrize("keep_empty_features", [False, True])
@pytest.mark.parametrize("add_indicator", [False, True])
@pytest.mark.parametrize("missing_values", [np.nan, -9])
def test_frames_out_equal_scikit_learns(holed, missing_values, add_indicator, keep_empty_features):
    X = pd.DataFrame(holed, range(7, 207), list("abcdef")).fillna(missing_values)
    settings = {
        "missing_values": missing_values,
        "add_indicator": add_indicator,
        "keep_empty_features": keep_empty_features,
    }
    ours, theirs = (kind(**settings).fit(X) for kind in (KNNImputer, impute.KNNImputer))
    filled = ours.set_output(transform="pandas").transform(X)
    assert_allclose(filled, theirs.transform(X))
    assert filled.index.equals(X.index)
    # scikit-learn leaves out the name of an empty column even where it keeps the column.
    assert ("c" in filled) == keep_empty_features
    assert [name for name in filled if name != "c"] == theirs.get_feature_names_out().tolist()
    if add_indicator:
        assert_array_equal(ours.indicator_.features_, theirs.indicator_.features_)


def test_only_copy_false_writes_to_the_input():
    X = np.array([[0, 1], [1, np.nan]], np.float32)
    assert KNNImputer().fit_transform(X).dtype == np.float32
    assert np.isnan(X[1, 1])
    assert KNNImputer(copy=False).fit_transform(X) is X
    assert X[1, 1] == 1


@pytest.fixture
def mixed():
    return pd.DataFrame(
        {
            "weight": pd.array([1, 2, None, 4, 50, 60], "Int32"),
            "colour": pd.Categorical(["red", None, "red", "red", "blue", "blue"]),
            "name": ["x", "x", "x", "x", "y", None],
            "day": pd.to_datetime([None, *(f"2020-01-{day:02}" for day in (2, 3, 4, 20, 22))]),
            "paid": pd.array([True, True, True, None, False, False], "boolean"),
        },
        index=list("uvwxyz"),
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_mixed_frame_keeps_its_type_and_dtypes(mixed, convert):
    mixed = mixed.reset_index(drop=True)
    X = convert(mixed)
    filled = KNNImputer(n_neighbors=3, weights="distance_squared", metric="gower").fit_transform(X)
    assert type(filled) is type(X)
    assert list(getattr(filled, "schema", None) or filled.dtypes) == list(
        getattr(X, "schema", None) or X.dtypes
    )
    cells = pa.table(filled).to_pydict()
    assert (cells["colour"][1], cells["name"][5], cells["paid"][3]) == ("red", "y", True)
    assert cells["weight"] == [1, 2, 2, 4, 50, 60]
    assert cells["day"][0].day in (2, 3)


def test_a_mixed_frame_comes_back_in_the_fitted_columns_with_its_index(mixed):
    imputer = KNNImputer(metric="gower", add_indicator=True).fit(mixed.assign(void=np.nan))
    filled = imputer.transform(mixed.assign(void=1.0, extra="e").iloc[:, ::-1])
    assert filled.columns.tolist() == imputer.get_feature_names_out().tolist()
    assert filled.columns.tolist()[:6] == [*mixed, "missingindicator_weight"]
    assert filled.index.equals(mixed.index)
    assert filled["missingindicator_name"].tolist() == [False] * 5 + [True]
    assert filled.notna().all(axis=None)


@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_set_output_converts_a_mixed_frame(mixed, convert, library, kind):
    imputer = KNNImputer(n_neighbors=3, metric="gower", add_indicator=True)
    filled = imputer.set_output(transform=library).fit_transform(
        convert(mixed.reset_index(drop=True))
    )
    assert type(filled) is kind
    assert list(filled.columns) == imputer.get_feature_names_out().tolist()
    assert list(filled["name"])[:5] == [*"xxxxy"]
    assert list(filled["colour"])[1] == "red"


def test_a_wide_table_of_rare_columns_takes_a_few_searches(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((120, 150)) < 0.85, np.nan, rng.normal(size=(120, 150)))
    expected = reference(X, X[:9], 2, "uniform", "nan_euclidean")
    imputer = KNNImputer(n_neighbors=2).fit(X)
    monkeypatch.setattr(donors, "Index", None)  # no column gets a search of its own
    assert_allclose(imputer.transform(X[:9]), expected)


def test_an_unseen_category_stays(mixed):
    query = mixed[:1].assign(name="new")
    assert KNNImputer(metric="gower").fit(mixed).transform(query)["name"].tolist() == ["new"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, 'metric="gower"'),
        ({"metric": "hamming"}, "a metric that takes gaps"),
        ({"metric": "gower", "missing_values": -1}, "null or NaN"),
        ({"metric": "gower", "missing_values": "?"}, "missing_values must be"),
    ],
)
def test_mistakes_are_named(mixed, settings, message):
    with pytest.raises(InputError, match=message):
        KNNImputer(**settings).fit(mixed)
