"""Units, words, gaps and codes among the values of a column."""

import json

import numpy as np
import pandas as pd
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.table import Schema, read_target
from nearkin.table.filling import fill_gaps

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")


def inferred(cells, name="x"):
    """The column's field after saving and loading, and its block."""
    schema = Schema.infer({name: cells, "other": np.linspace(0, 2, len(cells))})
    schema = Schema.from_state(json.loads(json.dumps(schema.state())))
    return schema.fields[0], schema.encode({name: cells, "other": [0] * len(cells)})[:, :-1]


@pytest.mark.parametrize(
    ("numbers", "word", "number"),
    [
        ([9, 10, 11, 12], "other", np.nan),
        (range(1990, 2020), "N.V.", np.nan),
        ([0, 0.25, 1.5, 0.01], "T", np.nan),
        ([1, 2, 3], ">3", 3),
        ([0.7, 12.5, 3.1], "<0.5", 0.5),
    ],
)
def test_a_recurring_word_is_a_value_of_its_own(numbers, word, number):
    cells = [word, word.upper(), word, "", *map(str, numbers)] * 2
    with pytest.warns(NearkinWarning, match="a value of its own"):
        field, block = inferred(cells)
    assert (field.kind, field.roles) == ("number", ("number", "category"))
    expected = [[number, 1]] * 3 + [[np.nan, np.nan]] + [[n, 0] for n in numbers]
    np.testing.assert_array_equal(block, expected * 2)
    assert field.decode(block[2:5]) == [word, None, numbers[0]]
    with pytest.warns(NearkinWarning, match="'oops' is not a number, so it was read as a gap"):
        assert np.isnan(Schema((field,)).encode({"x": "oops"})).all()


def test_a_word_may_recur_among_dates_or_in_most_rows():
    field, block = inferred(["never"] * 20 + [f"1970-01-0{day}" for day in (1, 2, 3)])
    assert field.roles == ("date", "category")
    np.testing.assert_array_equal(block[-4:], [[np.nan, 1], [0, 0], [86400, 0], [172800, 0]])


def test_a_lone_typo_is_named_beside_a_recurring_word():
    with pytest.warns(NearkinWarning, match="Row 32, column 'x': '2O19' is not a number"):
        field, block = inferred([*map(str, range(1990, 2020)), "N.V.", "N.V.", "2O19"])
    assert field.words == ("N.V.",)
    np.testing.assert_array_equal(block[-3:], [[np.nan, 1], [np.nan, 1], [np.nan, np.nan]])


def test_many_lone_words_are_gaps_too():
    partial = [f"{month}/-9/1953" for month in range(1, 6)]
    whole = [f"1/{day}/19{year}" for day in range(1, 29) for year in (53, 54)]
    with pytest.warns(
        NearkinWarning, match="'1/-9/1953' is not a date.* 4 more cells: '2/-9/1953'"
    ):
        field, block = inferred(whole + partial)
    assert field.kind == "date"
    assert np.isnan(block[:, 0]).tolist() == [False] * len(whole) + [True] * len(partial)


def test_the_years_of_wines_are_numbers(data):
    field = Schema.infer(pd.read_parquet(data / "text/wine_vivino_price.parquet")).field("Year")
    assert (field.kind, field.words) == ("number", ("N.V.",))


def test_words_survive_read_table_and_filling(saved):
    path = saved("a;b\n1.250;1\nT;2\n2.500;3\nT;4\n;5\n12;6\n")
    frame = read_table(path, decimal=",")
    assert frame["a"].dropna().tolist() == ["1250", "T", "2500", "T", "12"]
    table = read_raw(path, ReadOptions(decimal=","))
    schema = Schema.infer(table)
    matrix = schema.encode(table)
    np.testing.assert_array_equal(schema.encode(frame), matrix)
    for donor, text in enumerate(["1.250", "T"]):
        matrix[4] = matrix[donor]
        filled = fill_gaps(table, schema, matrix).columns[0].texts()
        assert filled == ["1.250", "T", "2.500", "T", text, "12"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1248 CC", "998 cc", "1498CC"], [1248, 998, 1498]),
        (["74 bhp", "103.52 bhp", "0"], [74, 103.52, 0]),
        (["8 GB", "16 GB", "-"], [8, 16, np.nan]),
        (["7 zorks", "1 zork", "9 zorks"], [7, 1, 9]),
        (["4.5 out of 5", "3 out of 5"], [4.5, 3]),
        (["10h 55m", "2h", "45m", "1d 2h"], [39300, 7200, 2700, 93600]),
        (["1 hr 30 min", "2 hrs 30 min"], [5400, 9000]),
        (["59:10", "1:02:03", "9:30"], [3550, 3723, 570]),
        (["09:30", "23:59", "10:02:03"], [34200, 86340, 36123]),
        (["36:05", "8:00"], [129900, 28800]),
        (["36 days", "5 days"], [36, 5]),
        (["10,000+", "500+", "0", "5,000+"], [1e4, 500, 0, 5000]),
        (["19M", "850k", "8.7M", "2B"], [19e6, 85e4, 8.7e6, 2e9]),
        (["€110.5M", "€565K", "€0"], [110.5e6, 565e3, 0]),
        (["１２００．５０", "３"], [1200.5, 3]),
        (["1.5", "***", "2", "*****", "—"], [1.5, np.nan, 2, np.nan, np.nan]),
        (
            ["1970-01-02", "0000-00-00", "0000-00-00 00:00:00", "1970-01-01"],
            [86400, np.nan, np.nan, 0],
        ),
    ],
)
def test_values(cells, values):
    field, block = inferred(cells)
    assert field.kind in ("number", "date")
    np.testing.assert_array_equal(block.ravel(), values)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["512 MB", "8 GB", "16 GB"],
        ["25M", "31F", "40M"],
        ["12", "12B", "14"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ACDF"],
        ["1.jpg", "2.jpg", "3.jpg"],
        [f"{n} {street} Road" for n, street in enumerate("ABCDEFGHIJKL")],
    ],
)
def test_labels_that_start_with_digits_stay_labels(cells):
    assert inferred(cells * 3)[0].kind in ("category", "identifier", "free text")


def test_a_few_rows_in_another_unit_are_told_apart():
    field, block = inferred([f"{n / 4} kmpl" for n in range(40, 80)] + ["17.3 km/kg", "26 km/kg"])
    assert block[-3:].tolist() == [[19.75, 0], [17.3, 1], [26, 1]]
    assert field.spell(block[-1]) == "26 km/kg"


def test_one_refusal_lists_every_column_at_fault(saved):
    clean = Schema.infer(read_raw(saved("a,b,c\n1.5,1,2020-01-01\n2.5,2,2020-01-02\n")))
    with pytest.raises(InputError, match=r"2 columns.*\n.*'a': 'x'.* 4 such.*\n.*'c': 'soon'"):
        clean.encode(read_raw(saved("a,b,c\n" + "x,3,soon\n" * 4)))


@pytest.mark.parametrize(
    ("code", "low", "high"), [(-200, 2, 1500), (-999, -20, 40), (9999, 0, 900)]
)
def test_a_likely_code_for_missing_is_named(code, low, high):
    values = np.random.default_rng(0).uniform(low, high, (120, 2)).round(1)
    values[::6] = code
    with pytest.warns(NearkinWarning, match=f"columns 'x0', 'x1', {code} is frequent") as caught:
        Schema.infer(values)
    assert [warning.message.remedy for warning in caught] == ["missing"]


@pytest.mark.filterwarnings("error")
def test_zeros_ceilings_and_long_tails_are_no_codes():
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(500, 5, 600) * (rng.random(600) < 0.7),
        rng.normal(90, 20, 600).clip(0, 99),
    ]
    Schema.infer(np.column_stack([*columns, rng.lognormal(3, 2, 600), rng.integers(-9, 9, 600)]))


def test_values_given_as_missing_are_gaps_then_and_later(saved):
    path = saved("a;b;y\n-200;x;1\n-200,0;leer;-200\n1,5;z;2\n-2000;x;1\n")
    table = read_raw(path, ReadOptions(missing=["-200", "leer"]))
    schema = Schema.from_state(Schema.infer(table.drop(["y"])).state())
    expected = [[np.nan, 0], [np.nan, np.nan], [1.5, 1], [-2000, 0]]
    np.testing.assert_array_equal(schema.encode(table), expected)
    np.testing.assert_array_equal(schema.encode(read_raw(path)), expected)
    assert np.isnan(schema.encode({"a": -200.0, "b": "leer"})).all()
    assert np.isnan(read_target(table.column("y"))[0].encode([-200])).all()


@pytest.mark.parametrize(
    ("code", "gaps", "kept"),
    [
        ("-9999", ["-9999.000", "-9999.00000", "-9.999e+03", "-9999,0"], ["-9999.5", "9999"]),
        ("99", ["99.000", "99"], ["099", "99,000"]),
        ("-3.4e38", ["-3.40E+38"], ["-3.4"]),
    ],
)
def test_a_code_for_missing_is_found_however_it_is_written(saved, code, gaps, kept):
    path = saved("".join(f'"{cell}",1\n' for cell in ["x", *gaps, *kept]))
    table = read_raw(path, ReadOptions(missing=[code]))
    assert table.columns[0].texts() == [None] * len(gaps) + kept


def test_a_cell_with_one_reading_has_it_in_any_column():
    cells = {"x": ["1,5", "2,5", "3,5", "1.5"]}
    encoded = Schema.infer(cells, {"x": "number"}).encode(cells)
    np.testing.assert_array_equal(encoded.ravel(), [1.5, 2.5, 3.5, 1.5])


def test_training_fixes_whether_a_time_is_led_by_minutes(saved):
    for trained, seconds in [(["59:10", "1:02:03"], 570), (["8:15", "17:00"], 34200)]:
        schema = Schema((inferred(trained)[0],))
        for later in ({"x": "9:30"}, read_raw(saved("x\n9:30\n58:00\n1:00:01\n"))):
            assert schema.encode(later)[0, 0] == seconds


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("x", ["Polish", "polish", "Czech"] * 3, "'Polish', 'polish' in column 'x' for one level"),
        ("x", ["null", "alt", "other"] * 3, "'null' in column 'x' for a gap"),
        ("x", [f"u{n}" for n in range(9)], "Left out column 'x'"),
        ("id", list(range(9)), "Left out column 'id'"),
        ("position", list(range(9)), "column 'position' as numbers.*leak"),
    ],
)
def test_a_guess_that_drops_or_merges_warns(name, cells, message):
    with pytest.warns(NearkinWarning, match=message):
        inferred(cells, name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["t", "step", "Period", "day_index", "time_id", "weeks"])
def test_a_count_of_time_is_a_number(name):
    assert inferred(list(range(50)), name)[0].kind == "number"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[(name, "number") for name in ("rank", "score", "position", "number of visits")],
        *[
            (name, "identifier")
            for name in ("", "Unnamed: 0", "#", "S.No", "patid", "RowNumber", "index")
        ],
    ],
)
def test_only_its_name_or_no_name_makes_a_row_number(name, kind):
    assert inferred(np.random.default_rng(0).permutation(50), name)[0].kind == kind
