"""The local outlier factor, and the graphs of a table's own rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

import nearkin
from nearkin import InputError, LocalOutlierFactor, NearkinWarning
from nearkin.plain import densities

import naive


def reference(X, queries, k):
    own = naive.distances(X, X) + np.diag(np.full(len(X), np.inf))
    k_distances = np.sort(own)[:, k - 1]

    def reach(matrix):
        reaches = np.maximum(np.nan_to_num(matrix, posinf=0), k_distances)
        return (naive.shares(matrix, k) * reaches).sum(axis=1) + 1e-10

    matrices = own, naive.distances(queries, X)
    return [naive.shares(matrix, k) @ (1 / reach(own)) * reach(matrix) for matrix in matrices]


@pytest.mark.filterwarnings("ignore:Some rows have")
@given(seed=st.integers(0, 2**32 - 1), k=st.integers(1, 12), kept=st.sampled_from([0, 1000]))
def test_factors_equal_the_reference_with_ties_and_duplicates(seed, k, kept):
    rng = np.random.default_rng(seed)
    X, queries = np.split(rng.integers(0, rng.choice([4, 9, 999]), (130, 2)) / 10, [120])
    X[: rng.choice([0, 60])] = 0.1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(densities, "_ENTRIES_KEPT_PER_PLACE", kept)
        model = LocalOutlierFactor(k, novelty=True).fit(X)
    own, new = reference(X, queries, k)
    assert_allclose(-model.negative_outlier_factor_, own, 1e-9)
    assert_allclose(-model.score_samples(queries), new, 1e-9)


@pytest.mark.parametrize("options", [{}, {"p": 1, "contamination": 0.1}, {"metric": "cosine"}])
def test_answers_equal_scikit_learns_where_no_rows_tie(options):
    X, queries = np.random.default_rng(0).standard_t(3, (2, 300, 5))
    ours, theirs = (
        home.LocalOutlierFactor(novelty=True, **options).fit(X) for home in (nearkin, neighbors)
    )
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries))
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


def test_gower_finds_a_bird_that_is_odd_only_for_its_species(examples, tmp_path):
    birds = pd.read_csv(examples / "penguins.csv")
    birds.loc[300, "species"] = "Gentoo" if birds["species"][300] != "Gentoo" else "Adelie"
    birds.loc[344] = None
    nearkin.save(LocalOutlierFactor(metric="gower").fit(birds), tmp_path / "model.kin")
    factors = -nearkin.load(tmp_path / "model.kin").negative_outlier_factor_
    assert 300 in np.argsort(factors)[-3:]
    assert factors[344] == 1  # it has nothing to be compared by


def test_duplicates_and_bad_settings_are_named():
    with pytest.warns(NearkinWarning, match="duplicates"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [1]])
    with pytest.raises(InputError, match="contamination must be"):
        LocalOutlierFactor(contamination=0.9).fit([[0], [1]])


@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_graphs_of_a_mixed_frame(include_self):
    X = pd.DataFrame({"x": [0, 3, 10], "c": ["a", "a", "b"]})
    options = {"metric": "gower", "include_self": include_self}
    nearest = np.eye(3) if include_self else np.eye(3)[[1, 0, 1]]
    assert_array_equal(nearkin.kneighbors_graph(X, 1, **options).toarray(), nearest)
    fitted = nearkin.NearestNeighbors(metric="gower").fit(X)
    within = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]) + bool(include_self) * np.eye(3)
    assert_array_equal(nearkin.radius_neighbors_graph(fitted, 0.2, **options).toarray(), within)
    with pytest.raises(InputError, match="the estimator was given 'gower'"):
        nearkin.kneighbors_graph(fitted, 1)
