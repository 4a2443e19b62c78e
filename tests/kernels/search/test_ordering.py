"""The vector routines that choose and sort candidates, against NumPy."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from nearkin.kernels.jit.intrinsics import start_of
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.search.ordering import bound_of_least, places_between, sort_pairs

seeds = st.integers(0, 2**31)
counts = st.sampled_from([1, 2, 15, 16, 17, 33, 63, 64, 65, 128, 129, 300, 4096, 4200])


@numba.njit
def choose(keys, count, wanted, least, spare, places):
    bound = bound_of_least(start_of(keys, 0), count, wanted, 65535, start_of(spare, 0))
    least = min(least, bound)
    found = places_between(start_of(keys, 0), count, least, bound, start_of(places, 0), count)
    return least, bound, places[:found]


@numba.njit
def sort(distances, rows, ordered, count):
    spare, spare_rows = distances.copy(), rows.copy()
    pairs = start_of(distances, 0), start_of(rows, 0)
    sort_pairs(*pairs, ordered, count, start_of(spare, 0), start_of(spare_rows, 0))
    return spare, spare_rows  # keeps them alive


@given(seed=seeds, count=counts)
def test_the_bound_takes_in_the_wanted_keys_and_ignores_what_follows_them(seed, count):
    rng = np.random.default_rng(seed)
    keys = np.zeros(count + BLOCK, np.uint16)
    keys[:count] = 65535 - rng.integers(rng.choice([1, 5, 65536]), size=count)
    wanted = int(min(count, rng.choice([1, 10, 24, 25, 200])))
    scratch = np.empty_like(keys), np.empty(len(keys), np.int32)
    least, bound, places = choose(keys, count, wanted, int(rng.choice([0, keys[0]])), *scratch)
    assert (keys[:count] <= bound).sum() >= wanted
    assert (keys[:count] < bound).sum() <= 4 * wanted + 20
    assert_array_equal(places, np.flatnonzero((least <= keys) & (keys <= bound))[: len(places)])
    assert len(places) == ((least <= keys[:count]) & (keys[:count] <= bound)).sum()


@given(seed=seeds, count=counts)
def test_pairs_sort_by_distance_then_row(seed, count):
    rng = np.random.default_rng(seed)
    pool = [rng.random(count), 1 + rng.random(count) * 1e-9, [0, 1e-310, 1, 1e300, np.inf]]
    distances, rows = rng.choice(pool[seed % 3], count + 16), rng.permutation(count + 16)
    ordered = int(rng.integers(count))
    first = np.lexsort((rows[:ordered], distances[:ordered]))
    distances[:ordered], rows[:ordered] = distances[first], rows[first]
    order = np.append(np.lexsort((rows[:count], distances[:count])), count + np.arange(16))
    expected = distances[order], rows[order]
    sort(distances, rows, ordered, count)
    assert_array_equal((distances, rows), expected)
