import datetime as dt

import pytest

from nearkin.core.display import aligned, cell, counted, figure, percent, printable


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[31m\nb\u202ec\x9b é") == r"a\x1b[31m\nb\u202ec\x9b é"


def test_long_text_keeps_both_ends():
    assert printable("measurement_of_something_17", 12) == "measure…g_17"


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, "–"), (3.0, "3"), (0.1 + 0.2, "0.3"), (1234567.0, "1234567"), (12345.67, "12345.67"),
     (dt.datetime(2020, 1, 2), "2020-01-02"), (True, "True")],
)  # fmt: skip
def test_cells(value, text):
    assert cell(value) == text


def test_figures():
    values = [0.012345, -0.0, 12345.6, 1e20, None]
    assert [figure(value) for value in values] == ["0.0123", "0", "12,346", "1e+20", "–"]
    assert (counted(1, "row"), counted(1200, "row")) == ("1 row", "1,200 rows")


def test_aligned_numbers_share_their_decimals():
    assert aligned([0.09, 0.1114, 0]) == ["0.090", "0.111", "0.000"]
    assert aligned([158939.2, 471.8], 5) == ["158,939", "472"]
    assert aligned([1.5, 20]) == ["1.5", "20.0"]


def test_a_percentage_is_never_rounded_to_all_or_nothing():
    shares = [0, 0.0001, 0.1234, 0.9999, 1, 1 - 1e-16]
    assert [*map(percent, shares)] == ["0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%", "100.0%"]
