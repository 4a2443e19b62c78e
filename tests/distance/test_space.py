from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from nearkin import AutoNeighbors, InputError
from nearkin.core.codec import decode, encode
from nearkin.distance import METRICS, TAILS, ScaledSpace
from nearkin.plain.donors import Donors
from nearkin.table import Coordinate

from naive import table_distances, winsorised_scale

COORDINATES = [
    Coordinate(0, "price", "number"),
    Coordinate(1, "day", "date"),
    Coordinate(2, "kind", "category"),
    *[Coordinate(3, "vector", "part")] * 3,
]
LAYOUT = {"categories": [2], "block": [3, 4, 5]}


def table(count, seed, gaps=0.1):
    rng = np.random.default_rng(seed)
    numbers = rng.lognormal(size=count), rng.uniform(1e9, 2e9, count)
    vectors = rng.normal(size=(count, 3)) * [0.01, 0.03, 0.1]
    rows = np.column_stack([*numbers, rng.integers(4, size=count), vectors])
    missing = rng.random((count, 4)) < [gaps, 0, gaps, gaps]
    return np.where(missing[:, [0, 1, 2, 3, 3, 3]], np.nan, rows)


def distances(space, queries, rows):
    """From each query to every row, in the rows' order."""
    found, positions = space.index(rows).nearest(space.points(queries), len(rows))
    return np.take_along_axis(found, positions.argsort(axis=1), axis=1)


@pytest.mark.parametrize(("power", "linear_up_to"), [(1, 4), (2, None)])
def test_the_distance_is_the_documented_one(power, linear_up_to):
    rows, queries = table(120, seed=0), table(30, seed=1)
    tails = replace(TAILS, linear_up_to=linear_up_to)
    space = ScaledSpace.fit(rows, COORDINATES, tails, squared=power == 2)
    expected = table_distances(queries, rows, **LAYOUT, power=power, linear_up_to=linear_up_to)
    assert_allclose(distances(space, queries, rows), expected)


def test_similar_rows_use_the_same_distance_where_there_is_no_gap():
    rows = table(120, seed=0, gaps=0)[:, :3]
    frame = pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "c": [f"k{x}" for x in rows[:, 2]]})
    squares = table_distances(rows, rows, [2], power=2, unit=np.sqrt(2), linear_up_to=2)
    expected = np.sqrt(np.sort(squares)[:, :5])
    assert_allclose(AutoNeighbors().fit(frame).kneighbors(frame)[0], expected)


def test_a_constant_part_takes_no_weight_from_the_rest_of_its_block():
    rows = table(120, seed=0, gaps=0)
    padded = np.column_stack([rows, np.full(len(rows), 7.0)])
    space = ScaledSpace.fit(padded, [*COORDINATES, COORDINATES[-1]], TAILS)
    assert_allclose(distances(space, padded, padded), table_distances(rows, rows, **LAYOUT))


def test_the_blocks_of_one_column_share_its_weight():
    coordinates = [*COORDINATES[:2], COORDINATES[2]._replace(column=3), *COORDINATES[3:]]
    weights = ScaledSpace.fit(table(120, seed=0), coordinates, TAILS).metric.params["weights"]
    assert_allclose([*weights[:3], weights[3:].sum()], [1, 1, 0.5, 0.5])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_a_named_metric_sees_one_hot_levels_and_gaps_at_the_centre(metric):
    rows, queries = table(120, seed=0), table(30, seed=1)
    centres, spreads = np.array([winsorised_scale(column) for column in rows.T]).T
    spreads[3:] = np.linalg.norm(spreads[3:])

    def vectors(cells):
        scores = np.nan_to_num(4 * np.arcsinh((cells - centres) / spreads / 4))
        return np.column_stack([np.delete(scores, 2, axis=1), cells[:, [2]] == np.arange(4)])

    space = ScaledSpace.fit_named(metric, rows, COORDINATES, TAILS)
    expected = cdist(vectors(queries), vectors(rows), metric)
    assert_allclose(distances(space, queries, rows), expected)


def test_a_completion_takes_all_its_gaps_from_one_near_row():
    rows, queries = table(120, seed=0), table(30, seed=1, gaps=0.4)
    space = ScaledSpace.fit(rows, COORDINATES, TAILS)
    versions = Donors(rows, space.index(rows), space).completions(queries, np.isnan(queries), 3)
    nearest = table_distances(queries, rows, **LAYOUT).argsort(axis=1)[:, :3]
    assert_array_equal(versions, np.where(np.isnan(queries), rows[nearest.T], queries))


@pytest.mark.parametrize("metric", METRICS)
def test_a_saved_space_measures_alike(metric):
    rows = table(60, seed=0)
    space = ScaledSpace.fit_named(metric, rows, COORDINATES, TAILS, compared=np.arange(1, 6))
    again = decode(ScaledSpace, encode(space))
    assert_array_equal(distances(again, rows, rows), distances(space, rows, rows))


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(metric_name="precomputed", metric_params={}),
        lambda state: state.update(levels=state["levels"][1:]),
        lambda state: state["scaling"].update(centres=np.zeros(2), spreads=np.ones(2)),
        lambda state: state["scaling"]["tails"].update(trimmed=0.7),
        lambda state: state["metric_params"].update(weights=np.ones(2)),
    ],
)
def test_a_damaged_space_is_refused(damage):
    state = encode(ScaledSpace.fit(table(60, seed=0), COORDINATES, TAILS))
    damage(state)
    with pytest.raises(InputError):
        decode(ScaledSpace, state)
