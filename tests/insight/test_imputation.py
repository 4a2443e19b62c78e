import json

import numpy as np
import pandas as pd
import pytest

from nearkin import InputError
from nearkin.insight.imputation import impute_table
from nearkin.io.files import read_raw


def test_penguins(examples):
    table = pd.read_csv(examples / "penguins.csv")
    imputation = impute_table(table)
    pd.testing.assert_frame_equal(imputation.table.mask(table.isna()), table)

    gaps = table.isna().sum()
    assert {column.name: column.filled for column in imputation.columns} == dict(gaps[gaps > 0])
    assert all(0 < column.error < 0.8 * column.baseline for column in imputation.columns)
    sex = json.loads(json.dumps(imputation.to_dict()))["columns"][-1]
    assert (sex["measure"], sex["tested"]) == ("error rate", 333)
    assert sex["baseline"] == pytest.approx(165 / 333, abs=0.1)
    assert "Filled 19 cells in 5 columns." in str(imputation)


def test_a_code_for_no_data_does_not_blind_the_search_to_its_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x", "noise", "y"])
    table["y"] = table["x"] + table["y"] / 10
    table.loc[:19, "y"], table.loc[20, "x"] = np.nan, 1e6
    (column,) = impute_table(table).columns
    assert column.error < 0.3 * column.baseline


@pytest.mark.parametrize("repeats", [1, 3])
def test_noise_is_filled_no_better_than_by_the_mean_even_among_copies(repeats):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    table.loc[:20, "a"] = np.nan
    (column,) = impute_table(pd.concat([table] * repeats)).columns
    assert column.baseline == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)
    assert 0.97 * column.baseline < column.error < 1.03 * column.baseline


def test_dates_are_measured_in_days_and_unused_columns_are_left():
    days = pd.Series(pd.date_range("2020-01-01", periods=60))
    table = pd.DataFrame(
        {"x": np.arange(60) ** 1.1, "[b]day": days, "note": "same", "void": np.nan}
    )
    table.loc[30, ["[b]day", "note"]] = None
    imputation = impute_table(table, kinds={"[b]day": "date", "note": "free text"})
    day, note, void = imputation.columns
    assert imputation.table.loc[30, "[b]day"] == days[30]
    assert day.error < 1
    assert day.baseline == pytest.approx(15, abs=1)
    assert [(column.filled, column.left) for column in (note, void)] == [(0, 1), (0, 60)]
    assert "[b]day" in str(imputation)
    assert "Left 1 cell empty in note (free text)." in str(imputation)


def test_numbers_among_a_recurring_word_are_filled_with_either():
    x = np.arange(60) * 1.5
    years = [str(1990 + n // 2) if n < 40 else "N.V." for n in range(60)]
    years[11] = years[50] = None
    imputation = impute_table(pd.DataFrame({"x": x, "vintage": years}))
    assert abs(float(imputation.table["vintage"][11]) - 1995) <= 1
    assert imputation.table["vintage"][50] == "N.V."
    assert [(column.filled, column.left) for column in imputation.columns] == [(2, 0)]


@pytest.mark.parametrize(("mark", "low", "high"), [(".", "<1", ">7"), (",", "<0,5", ">7,5")])
def test_a_bound_that_wins_is_written_with_its_number(mark, low, high):
    cells = [low] * 10 + [f"{n / 10:.1f}".replace(".", mark) for n in range(10, 70)] + [high] * 20
    given = [None if row in (3, 80) else cell for row, cell in enumerate(cells)]
    imputation = impute_table(pd.DataFrame({"x": np.arange(90) * 1.5, "level": given}))
    assert imputation.table["level"].tolist() == cells


def test_a_table_without_gaps_comes_back_as_it_was():
    table = pd.DataFrame({"x": [1.5, 2.5, 0.5]})
    imputation = impute_table(table)
    assert imputation.table.equals(table)
    assert imputation.columns == []


def test_a_table_with_nothing_to_compare_is_refused():
    with pytest.raises(InputError, match="No column"):
        impute_table(pd.DataFrame({"x": [np.nan, np.nan]}))
    with pytest.raises(InputError, match="No column has values"):
        impute_table(pd.DataFrame({"x": [np.nan, np.nan]}), {"x": "number"})


def test_values_too_far_apart_to_subtract_are_refused():
    x = [1.7e308, -1.7e308, np.nan, 0.5, 2.5, 1.25]
    with pytest.raises(InputError, match="column 'x' lie too far apart"):
        impute_table(pd.DataFrame({"y": np.arange(6) ** 1.5, "x": x}))


@pytest.mark.parametrize(("middle", "least"), [(180, -180), (0, 0), (0, -180)])
def test_a_longitude_is_filled_across_the_date_line(middle, least):
    rng = np.random.default_rng(0)
    east = (middle + rng.uniform(-2, 2, 200) - least) % 360 + least
    frame = pd.DataFrame({"lat": rng.uniform(-18, -16, 200), "lon": east}).round(3)
    frame.loc[:19, "lon"] = np.nan
    imputation = impute_table(frame)
    filled = imputation.table["lon"]
    assert filled[20:].equals(frame["lon"][20:])
    assert filled.between(least, least + 360).all()
    assert (abs((filled - middle + 180) % 360 - 180) <= 2).all()
    assert imputation.columns[0].error < 2


def with_gaps(name, values, saved):
    """The fills of a column that follows another, once its present cells are seen to stay."""
    rng = np.random.default_rng(0)
    which = rng.integers(len(values), size=200)
    cells = np.array(values, object)[which]
    cells[:20] = ""
    frame = pd.DataFrame({name: cells, "near": which + rng.normal(size=200)})
    filled = impute_table(read_raw(saved(frame.to_csv(index=False)))).table.column(name).texts()
    assert filled[20:] == list(map(str, cells[20:]))
    return filled[:20]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("garages", ["None", "1", "2", "3"]),
        ("discount", ["nil", "5", "10"]),
        ("zip", ["10001", "11201", "14850", "19104"]),
        ("area", ["212", "415", "650"]),
        ("store code", [str(code) for code in range(100, 1000, 9)]),
    ],
)
def test_a_fill_is_one_of_the_columns_own_codes_or_words(name, values, saved):
    filled = with_gaps(name, values, saved)
    assert set(filled) <= set(values)
    assert len(set(filled)) > 1


@pytest.mark.parametrize("layout", ["%Y%m%d", "%G-W%V-%u"])
def test_a_fill_among_dates_is_a_date(layout, saved):
    days = pd.date_range("2022-11-20", "2023-02-10", freq="9D")
    filled = pd.to_datetime(with_gaps("x", days.strftime(layout).tolist(), saved), format=layout)
    assert days[0] <= filled.min() < filled.max() <= days[-1]


def test_none_among_measurements_is_still_a_gap():
    cells = [*(f"{n / 7:.2f}" for n in range(1, 30)), "None", "None"]
    assert "None" not in impute_table(pd.DataFrame({"x": cells, "y": range(31)})).table["x"].values


def test_a_record_with_no_cell_to_compare_by_is_filled_with_a_warning():
    X = pd.DataFrame({"a": [1.5, 2.5, 3.5, np.nan], "b": [0.5, 1.5, 5.5, np.nan]})
    with pytest.warns(UserWarning, match="no cell to compare by"):
        assert impute_table(X).table.iloc[3].tolist() == pytest.approx([2.5, 2.5])


def test_the_printed_error_allows_for_gaps_that_come_together():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=[*"abc"])
    table["b"] = table["a"] + table["b"] / 10
    gappy = table.copy()
    gappy.loc[:399, ["a", "b"]] = np.nan
    imputation = impute_table(gappy)
    real = abs(imputation.table - table)["a"][:400].mean()
    assert imputation.columns[0].error == pytest.approx(real, rel=0.1)


def test_the_printed_error_allows_for_gaps_where_fills_are_hard():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 3000)
    y = np.exp(x) * rng.lognormal(0, 0.2, 3000)
    gaps = rng.random(3000) < x**2 / 14
    imputation = impute_table(pd.DataFrame({"x": x, "y": np.where(gaps, np.nan, y)}))
    real = abs(imputation.table["y"] - y)[gaps].mean()
    assert imputation.columns[0].error == pytest.approx(real, rel=0.15)


def test_a_cell_that_cannot_be_read_is_kept():
    cells = [f"{n / 7:.2f}" for n in range(1, 200)]
    cells[5], cells[9] = "ask Bo", None
    imputation = impute_table(pd.DataFrame({"x": cells, "y": np.arange(199) ** 1.1}))
    assert imputation.table["x"][5] == "ask Bo"
    assert [(column.kind, column.filled, column.left) for column in imputation.columns] == [
        ("number", 1, 0)
    ]
