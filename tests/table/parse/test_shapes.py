"""Many cells of one shape are read as each would be alone."""

import random
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nearkin.table.parse import shapes
from nearkin.table.parse.dates import DATES, DURATIONS
from nearkin.table.parse.notation import read_cell, read_cells
from nearkin.table.parse.numbers import NUMBERS

# Each 9 stands for any digit.
SHAPES = {
    NUMBERS: [
        *("9", "+99.9", "9.999", "9,999", "99 999,99", "9,99,999.9", "9'999", ".99", "9.", "9,9,9"),
        *("-9,9E-99", "9e+999", "(€9,999.99)", "Rs.999", "9.9k", "99,99-", "9 m9", "9.9 out of 9"),
        *("x99", "٣9", "𝟗9", "１9", "9" * 19, "9" * 60, "9\u00a0999 zł"),
    ],
    DATES: [
        *("19/09/2099", "9.9.1999", "09.19.99", "9999-09-99", "20991909", "9999-19", "1999 Q9"),
        *(
            "Feb 29, 2099",
            "9. März 99",
            "Mon Jan 19 19:99:09 +0930 2009",
            "2099年9月9日",
            "May 1999",
        ),
        *("2009-09-19T29:59:69.9999999Z", "1/9/99 19:09 PM EST", "1899-01-09 9:09-99", "9 Foo 99"),
    ],
    DURATIONS: ["9:99", "19:09 am", "999:59:99,9", "9h 99m", "9.9 days", "9d 9:09", "9:09.99"],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("notation", SHAPES, ids=["numbers", "dates", "durations"])
def test_cells_of_one_shape_are_read_as_each_is_alone(notation, monkeypatch):
    monkeypatch.setattr(shapes, "_MANY_CELLS", 3)
    draw = random.Random(0)
    drawn = (re.sub("9", lambda _: draw.choice("00123456789"), s) for s in SHAPES[notation] * 80)
    cells = sorted(set(drawn))
    readings, forms = read_cells(pa.array(["", *cells], pa.large_string())[1:], notation)
    first, second, expected = zip(*(read_cell(cell, notation) for cell in cells), strict=True)
    np.testing.assert_array_equal(readings, [first, second])
    read = ~np.isnan(readings).all(axis=0)
    assert 0.3 < read.mean() < 1
    assert forms[read].tolist() == np.array(expected)[read].tolist()


@pytest.mark.parametrize("layout", ["%Y-%m-%d %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p"])
def test_the_calendar_is_numpys(layout):
    microseconds = np.random.default_rng(0).integers(-8e15, 8e15, 4000)
    cells = pd.to_datetime(microseconds, unit="us").strftime(layout).tolist()
    readings, _ = read_cells(pa.array(cells, pa.large_string()), DATES)
    np.testing.assert_array_equal(readings[0], microseconds / 1e6)


@pytest.mark.parametrize(
    ("cell", "is_date"),
    [
        *[("1749-01", True), ("9999-12-31", True), ("0001-01-01", True), ("2000-02-29", True)],
        *[("1001-01", False), ("4500-01-02", False), ("1900-02-29", False), ("2020 Q5", False)],
        *[("2020-01-01 10:60", False), ("2020-01-01 10:00+24:00", False)],
    ],
)
def test_which_cells_are_dates(cell, is_date):
    assert bool(DATES.read(cell)) == is_date
