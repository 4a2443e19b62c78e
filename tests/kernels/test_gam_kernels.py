"""The kernels behind the features and the model, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearkin.auto.gam.backfitting import by_term
from nearkin.auto.gam.features import FeatureRows, Knots
from nearkin.auto.gam.model import AdditiveModel, block_starts
from nearkin.kernels.learning import backfit, local_fit, pairs
from nearkin.kernels.learning.lookup import DIFFERENCE, LEVEL, RATIO, VALUE

seeds = st.integers(0, 9999)


@given(seeds)
def test_positions_among_knots_and_levels(seed):
    rng = np.random.default_rng(seed)
    known, new = rng.normal(size=(90, 2)).round(1), rng.normal(0, 2, (30, 2)).round(1)
    new[0] = np.nan
    numbers = Knots.of_numbers(known, [(VALUE, 1, 0), (DIFFERENCE, 0, 1), (RATIO, 0, 1)])
    values = new[:, 1], new[:, 0] - new[:, 1], new[:, 0] / np.where(new[:, 1], new[:, 1], np.nan)
    all_knots = np.split(numbers.values, numbers.starts[1:-1])
    for place, (own, knots) in enumerate(zip(values, all_knots, strict=True)):
        expected = np.interp(own, knots, np.arange(len(knots)))
        expected[np.isnan(own)] = numbers.fallbacks[place]
        np.testing.assert_allclose(numbers.locate(new)[:, place], expected, atol=1e-5)

    levels, codes = np.unique(known[:, 0]), Knots.of_categories(known, [(LEVEL, 0, 0)]).locate(new)
    seen = np.isin(new[:, 0], levels)
    assert np.array_equal(codes[seen, 0], levels.searchsorted(new[seen, 0]))
    assert np.all(codes[~seen] > len(levels))


@given(seeds, st.integers(2, 9), st.booleans())
def test_a_step_on_one_block_solves_its_ridge(seed, size, is_curve):
    rng, variance = np.random.default_rng(seed), 0.7
    at = rng.uniform(0, size - 1, 48).astype(np.float32)
    at = at if is_curve else at.round()
    weights, gradients = rng.uniform(0.1, 2, (2, 48)).astype(np.float32)
    design, rises = (
        (1 - np.abs(at[:, None] - np.arange(size))).clip(0),
        np.diff(np.eye(size), axis=0),
    )
    penalty = 0.02 * np.eye(size) + size * rises.T @ rises if is_curve else np.eye(size)
    information = design.T * weights @ design
    expected = np.linalg.solve(information + penalty / variance, design.T @ gradients)

    table, model, evidence = np.zeros(size + 2), np.zeros(48, np.float32), np.zeros((2, 1))
    starts, jump_scores = np.array([0, size + 2]), np.zeros(size + 2)
    backfit.step_blocks(
        at[None], starts, int(is_curve), weights, np.array([variance]), table, gradients.copy(),
        model, np.zeros((3, size + 2)), evidence, jump_scores,
    )  # fmt: skip
    freedom = np.trace(np.linalg.solve(information + penalty / variance, information))
    np.testing.assert_allclose(table[:size], expected, atol=1e-4)
    np.testing.assert_allclose(evidence[:, 0], [expected @ penalty @ expected, freedom], rtol=1e-3)
    np.testing.assert_allclose(model, design @ expected, atol=1e-4)
    if is_curve:
        unknown = np.diag(rises @ np.linalg.inv(information + penalty / variance) @ rises.T)
        squares = (rises @ expected) ** 2 / (variance / size - unknown)
        np.testing.assert_allclose(jump_scores[: size - 1], squares, rtol=0.02, atol=1e-3)


@given(seeds, st.integers(0, 4))
def test_an_additive_model_adds_its_effects_and_their_products(seed, n_factors):
    rng, sizes = np.random.default_rng(seed), np.array([3, 5, 2, 4, 6])
    starts, at = block_starts(sizes), rng.uniform(0, sizes - 1, (9, 5)).astype(np.float32)
    tables, factors = rng.normal(size=(2, starts[-1])), rng.normal(size=(2, starts[4]))
    chief = np.array([rng.permutation(4)[:n_factors] for _ in tables])
    products = np.tril(rng.normal(size=(2, n_factors, n_factors)), -1)
    model, cells = (
        AdditiveModel(starts, np.ones(2), tables, [], chief, factors, products),
        FeatureRows(at, []),
    )

    def read(table, block):
        return np.interp(at[:, block], range(sizes[block]), table[starts[block] :][: sizes[block]])

    for signal, found in enumerate(model.predict(cells).T):
        own = np.reshape([read(factors[signal], block) for block in chief[signal]], (-1, 9))
        expected = sum(read(tables[signal], block) for block in range(5))
        expected += np.einsum("an,ab,bn->n", own, products[signal], own)
        np.testing.assert_allclose(found, 1 + expected, atol=1e-4)
        np.testing.assert_allclose(model.effects(cells)[signal].sum(axis=0), expected, atol=1e-4)


@given(seeds, st.integers(1, 6))
def test_slopes_and_terms_reach_the_same_ridge(seed, count):
    rng = np.random.default_rng(seed)
    lines = rng.normal(size=(count, 64)).astype(np.float32)
    weights, gradients = rng.uniform(0.1, 2, (2, 64)).astype(np.float32)
    system = lines * weights @ np.float64(lines.T) + 3 * np.eye(count)
    expected = np.linalg.solve(system, lines @ gradients)

    products, slopes, terms = np.zeros((count, count)), np.zeros(count), np.zeros((count, 2))
    backfit.gram(lines, weights, products)
    covariance = products + np.tril(products, -1).T + 3 * np.eye(count)
    backfit.invert(covariance)
    backfit.step_slopes(
        lines,
        weights,
        covariance,
        np.full(count, 3.0),
        slopes,
        gradients.copy(),
        0 * gradients,
        0 * slopes,
    )
    states = np.column_stack([weights, gradients, -2 * gradients, weights]).ravel()
    for _ in range(40):
        backfit.step_terms(*by_term(sparse.csr_array(lines.T)), 3.0, terms, states)
    np.testing.assert_allclose([slopes, *(terms / [1, -2]).T], [expected] * 3, atol=1e-4)


@given(seeds)
def test_the_evidence_for_bins(seed):
    rng = np.random.default_rng(seed)
    values, gradients = rng.normal(size=(2, 1, 32)).astype(np.float32)
    values[0, 0], edges, bins = np.nan, np.float32([[-1, 0, 1]]), np.empty_like(values)
    pairs.bin_values(values, edges, bins)
    codes = np.where(np.isnan(values[0]), 4, edges[0].searchsorted(values[0]))
    assert np.array_equal(bins[0], codes)

    gains, priors = np.zeros((1, 2)), (np.array([5.0, 5.0]), np.array([1, 0.1]))
    pairs.evidence(bins, gradients[0], np.ones(32, np.float32), *priors, np.zeros((5, 3)), gains)
    information = np.maximum(np.bincount(codes), np.bincount(codes, gradients[0] ** 2))
    fits = np.bincount(codes, gradients[0]) ** 2 / (information + 5) - np.log1p(information / 5)
    sparse = np.log(0.1 * np.exp(fits / 2) + 0.9)
    assert gains[0] == pytest.approx([fits.sum() / 2, sparse.sum()], abs=1e-4)


def test_rows_tied_at_the_edge_of_a_shortlist_share_its_last_places():
    starts, distances = np.array([0, 4, 4, 6]), np.array([1, 2, 3, 3, 0, 0.0])
    sizes, masses = np.array([1, 1, 1, 3, 1, 1]), np.zeros(6, np.float32)
    weights = np.array([1, 1, 1, 1, 1, 3.0])
    local_fit.share_places(starts, distances, sizes, np.arange(6), weights, 4, 1e-11, masses)
    assert masses.tolist() == [1, 1, 0.5, 1.5, 0.5, 1.5]
