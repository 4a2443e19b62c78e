"""Which whole numbers are counts, and which are classes."""

import numpy as np
import pandas as pd
import pytest

from nearkin.table import read_target


def task(name, rows):
    rows = rows if isinstance(rows, dict) else dict(enumerate(rows))
    return read_target(pd.Series(np.repeat([*rows], [*rows.values()]), name=name))[0].task


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("y", [6300, 430, 27, 2, 1]),
        ("y", [90, 9, 1]),
        ("y", [110, 130, 80, 40, 20, 8, 2]),
        ("y", {0: 300, 1: 23, 2: 11, 3: 13, 7: 28, 12: 25}),
        ("y", {0: 360, 1: 222, 2: 191, 3: 135, 4: 50, 5: 40, 6: 20, 7: 5, 8: 15, 10: 40, 20: 2}),
        ("y", {1: 200, 2: 400, 3: 150, 4: 60, 5: 20, 6: 4, 7: 1}),
        ("claims", [220, 330, 250, 130, 70]),
        ("n_rooms", {2: 50, 3: 60, 4: 50}),
        ("VisitCount", [50, 50, 50]),
    ],
)
def test_counts_are_regressed(name, rows):
    assert task(name, rows) == "regression"


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("y", [100] * 10),
        ("number", [100] * 10),
        ("claims", [990, 10]),
        ("y", [700, 200, 100]),
        ("y", [190, 3400, 95]),
        ("y", [4500, 5, 17, 890, 330, 2, 1]),
        ("y", {1: 1650, 2: 300, 3: 17}),
        ("y", {1: 3600, 2: 4900, 3: 600, 4: 50, 5: 160, 6: 300, 7: 350}),
        ("y", {0: 500, 1: 100, 99: 3}),
        ("y", {-1: 300, 0: 30, 1: 3}),
        ("fault_type", [6300, 430, 27, 2, 1]),
        ("label", [90, 9, 1]),
    ],
)
def test_codes_digits_and_two_values_are_classified(name, rows):
    assert task(name, rows) == "classification"


@pytest.mark.parametrize("mean", [0.1, 0.3, 1, 3, 8])
@pytest.mark.parametrize("count", [400, 20_000])
def test_samples_of_counts_are_regressed(mean, count):
    rng = np.random.default_rng(0)
    y = rng.negative_binomial(2, 2 / (2 + mean), count)
    assert read_target(y)[0].task == "regression"
