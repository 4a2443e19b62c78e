import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.explain.dots import dot_plot


@given(st.integers(0, 2**32), st.floats(0, 1), st.sampled_from([1e-9, 0.3, 2, 1e12]), st.booleans())
def test_dots_are_in_order_inside_the_plot_and_never_overlap(seed, zeros, size, whole):
    rng = np.random.default_rng(seed)
    outcomes = np.sort(size * rng.lognormal(size=50) * (rng.random(50) > zeros))
    outcomes = outcomes.round() if whole else outcomes
    plot = dot_plot(outcomes.tolist(), outcomes.mean(), (outcomes[2], outcomes[47]), str)
    centres = np.array([centre for centre, _ in plot.dots])
    apart = np.linalg.norm(centres[:, None] - centres, axis=2) + np.eye(50)
    assert apart.min() > 0.999
    assert 0 < min(centres.min(), plot.mean) <= max(centres[:, 0].max(), plot.mean) < plot.width
    assert sum(is_likely for _, is_likely in plot.dots) >= 46
    assert plot.ticks


def test_a_distribution_that_few_rows_cannot_give_is_not_drawn():
    assert dot_plot([-math.inf] * 20 + [1.0] * 10 + [math.inf] * 20, 1, (0, 2), str) is None
