"""A cell keeps its meaning: its zone, its unit, its century, or that it is a date at all."""

import json
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_raw
from nearkin.table import Schema, as_table, read_target


def fitted(cells, name="x"):
    """The schema of one column, after saving and loading."""
    return Schema.from_state(json.loads(json.dumps(Schema.infer({name: cells}).state())))


def decoded(schema, cells):
    (name,) = schema.names
    values = schema.decode(schema.encode({name: cells}))[name]
    assert values == [schema.decode(schema.encode([{name: cell}]))[name][0] for cell in cells]
    return values


@pytest.mark.parametrize(("unit", "word"), [("D", "days"), ("min", "min"), ("h", "hrs")])
def test_a_duration_is_the_same_as_text_and_as_a_timedelta(unit, word):
    amounts, asked = [85, 3, 40], [5, 20, 80]
    texts, spans = [f"{n} {word}" for n in asked], pd.to_timedelta(asked, unit)
    for trained, scale in (
        ([f"{n} {word}" for n in amounts], 1),
        (pd.to_timedelta(amounts, unit), pd.Timedelta(1, unit).total_seconds()),
    ):
        schema = fitted(trained)
        for later in (texts, spans, spans.astype(str), [span.isoformat() for span in spans]):
            np.testing.assert_allclose(schema.encode({"x": later})[:, 0] / scale, asked)


def test_days_come_back_from_a_file_as_timedeltas(saved):
    spans = pd.DataFrame({"wait": pd.to_timedelta([5, 20, None], "D"), "n": 1})
    frame = read_table(saved(spans.to_csv(index=False)))
    assert frame["wait"].tolist()[:2] == [timedelta(5), timedelta(20)]


def test_a_bare_number_is_no_duration():
    for later in ({"x": [5, 20]}, {"x": 5}):
        with pytest.raises(InputError, match="'5' is not a length of time"):
            fitted(pd.to_timedelta([85, 3], "D")).encode(later)
    with pytest.raises(InputError, match="numbers with no unit of time"):
        fitted([85, 3]).encode({"x": pd.to_timedelta([5], "D")})


@pytest.mark.parametrize("offset", ["+09:00", "+05:30", "-04:00"])
def test_a_zone_survives_what_is_done_to_a_frame(saved, offset):
    cells = [f"2024-03-0{day}T09:00{offset}" for day in (1, 2)]
    path = saved("\n".join(["key,at", *(f"k,{cell}" for cell in cells)]))
    schema, frame = Schema.infer(read_raw(path)), read_table(path)
    assert frame["at"].dt.hour.tolist() == [9, 9]
    expected = [[datetime.fromisoformat(cell).timestamp()] for cell in cells]
    merged = frame.merge(pd.DataFrame({"key": ["k"], "more": [1]}))
    for later in (merged, frame.to_dict("records"), pl.from_pandas(frame)):
        assert schema.encode(later).tolist() == expected


@pytest.mark.parametrize(("zone", "hours"), [("SGT", 8), ("KST", 9), ("NZDT", 13), ("NST", -3.5)])
def test_a_zone_is_known_by_its_abbreviation(zone, hours):
    cells = [f"1970-01-0{day} 00:00 {zone}" for day in (1, 2)]
    assert fitted(cells).encode({"x": cells[0]}).item() == -3600 * hours


@pytest.mark.parametrize("zone", ["IST", "XYZT"])
def test_an_unknown_zone_is_named(zone):
    cells = [f"1970-01-0{day} 00:00 {zone}" for day in (1, 2)]
    with pytest.warns(NearkinWarning, match=f"the zone '{zone}'.* as the clock shows"):
        assert fitted(cells).encode({"x": cells}).tolist() == [[0], [86400]]
    with pytest.raises(InputError, match=f"has the zone '{zone}'"):
        fitted(["2024-01-01 10:00Z", "2024-01-02 10:00Z"]).encode({"x": cells})


@pytest.mark.parametrize(
    ("name", "cells", "years"),
    [
        ("x", ["6/15/55", "1/2/72", "3/4/88", "5/6/01"], [1955, 1972, 1988, 2001]),
        ("x", ["15-Jun-49", "15-Jun-60", "15-Jun-68", "15-Jun-70"], [1949, 1960, 1968, 1970]),
        ("date of birth", ["6/15/40", "6/15/41"], [1940, 1941]),
        ("x", ["6/15/99", "1/2/15", "3/4/24", "5/6/35"], [1999, 2015, 2024, 2035]),
        ("x", ["6/15/23", "1/2/24"], [2023, 2024]),
    ],
)
def test_two_digit_years_lie_in_the_century_of_their_column(saved, name, cells, years):
    assert [day.year for day in decoded(fitted(cells, name), cells)] == years
    assert read_table(saved("\n".join([name, *cells])))[name].dt.year.tolist() == years


def test_a_later_two_digit_year_joins_the_training_years():
    schema = fitted([date(1940, 1, 1), date(2000, 1, 1)])
    assert [day.year for day in decoded(schema, ["15-Jun-55", "15-Jun-05"])] == [1955, 2005]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        ([20180101, 20180102, 20180215], ["2018-01-01", "2018-01-02", "2018-02-15"]),
        (["19991231", "20000101", "20000229"], ["1999-12-31", "2000-01-01", "2000-02-29"]),
        ([20180101.0, 20180103.0, 20180201.0], ["2018-01-01", "2018-01-03", "2018-02-01"]),
        (["1991 W06", "1991-W07", "2020W53"], ["1991-02-04", "1991-02-11", "2020-12-28"]),
        (["2021-W01-7", "2015-W01-1"], ["2021-01-10", "2014-12-29"]),
        (["2017-02-15", "42782", "2017-02-17"], ["2017-02-15", "2017-02-16", "2017-02-17"]),
        (["43831.0", "43832.0", "15/01/2020"], ["2020-01-01", "2020-01-02", "2020-01-15"]),
    ],
)  # fmt: skip
def test_dates_that_look_like_something_else(cells, days):
    assert decoded(fitted(cells), cells) == [day and date.fromisoformat(day) for day in days]


def test_many_weeks_and_months_are_read_at_once():
    mondays = pd.date_range("1990-01-01", periods=400, freq="7D")
    weeks = mondays.strftime("%G-W%V").tolist()
    assert fitted(weeks).decode(fitted(weeks).encode({"x": weeks}))["x"] == list(mondays.date)
    months = pd.date_range("2018-01-01", periods=60, freq="MS")
    numbers = months.strftime("%Y%m").astype(int).tolist()
    assert decoded(fitted(numbers), numbers) == list(months.date)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [20_000_000, 20_500_000, 19_900_000]),
        ("x", [20180101, 20180102]),
        ("order_id", [20180101, 20180102, 20180103] * 3),
        ("x", list(range(200_001, 200_013))),
        ("x", [*map(str, range(42_000, 42_400)), "2017-02-15"]),
    ],
)
def test_numbers_are_not_dates_by_chance(name, cells):
    assert Schema.infer({name: cells, "y": np.arange(len(cells)) % 2}).fields[0].kind != "date"


def test_the_milliseconds_of_pandas_json_are_dates_to_a_model_of_dates(saved):
    frame = pd.DataFrame({"x": pd.to_datetime(["1955-06-15", "1999-01-01", "2024-02-29"])})
    records = [{"x": int(day.timestamp() * 1000)} for day in frame["x"]]
    schema = Schema.infer(frame)
    assert (
        schema.encode(read_raw(saved(json.dumps(records)))).tolist()
        == schema.encode(frame).tolist()
    )


@pytest.mark.parametrize(
    "form",
    [
        "({0}, {1})",
        "{0},{1}",
        "POINT ({1} {0})",
        "SRID=4326;POINT({1} {0})",
        '{{"type": "Point", "coordinates": [{1}, {0}]}}',
        "{{'coordinates': [{1}, {0}, 12.5], 'type': 'Point'}}",
    ],
)
def test_a_place_in_one_cell_is_the_place_of_two_columns(form):
    north, east = np.random.default_rng(0).normal([[40.7], [-73.9]], 0.2, (2, 30)).round(5)
    cells, halves = list(map(form.format, north, east)), {"lat": north, "lon": east}
    schema = fitted(cells)
    assert schema.fields[0].kind == "place"
    np.testing.assert_allclose(schema.encode({"x": cells}), Schema.infer(halves).encode(halves))


def test_the_points_of_a_geojson_file_are_places(saved):
    points = [{"type": "Point", "coordinates": [139.7 + n / 10, 35.6]} for n in range(9)]
    features = [{"type": "Feature", "geometry": point, "properties": {}} for point in points]
    path = saved(json.dumps({"type": "FeatureCollection", "features": features}))
    for table in (read_raw(path), read_table(path)):
        schema = Schema.infer(table)
        assert schema.decode(schema.encode(table))["geometry.coordinates"][0] == (35.6, 139.7)


def test_pairs_that_are_no_latitude_and_longitude():
    swapped = [f"({139.7 + n / 10:.1f}, 35.6)" for n in range(9)]
    assert decoded(fitted(swapped), swapped[:1]) == [(35.6, 139.7)]
    for cells in (["(3, 4)", "(5, 6)"], ["1,5", "2,5"], ["(400.5, 300.5)", "(500.5, 600.5)"]):
        assert fitted(cells * 5).fields[0].kind != "place"


@pytest.mark.parametrize(
    ("cell", "proof", "value"), [("1.250", "0,5", 1250), ("12.000", "3,25", 12000)]
)
def test_any_column_may_prove_the_decimal_mark_of_a_file(saved, cell, proof, value):
    schema = Schema.infer(read_raw(saved("w,z\n1.5,0.5\n2000.25,1.5\n")))
    with pytest.warns(NearkinWarning, match="not written as the training table was"):
        assert schema.encode(read_raw(saved(f"w;z\n{cell};{proof}\n")))[0, 0] == value
    # Alone, the first row would be read as in training, so it cannot be read otherwise here.
    with pytest.raises(InputError, match=f"line 2, column 'w': '{cell}' would be .* '{proof}' is"):
        schema.encode(read_raw(saved(f"w;z\n{cell};1\n7;{proof}\n")))


def test_a_column_of_whole_numbers_learns_the_mark_of_its_file(saved):
    schema = Schema.infer(read_raw(saved("w\tz\n900\t0,5\n20\t1,5\n")))
    assert schema.encode({"w": "1.250", "z": "1"}).tolist() == [[1250, 1]]


@pytest.mark.parametrize("company", [[], [3], [0.25, "7%"]])
@pytest.mark.parametrize(("shown", "value"), [("0%", 50), ("0.00%", 50), ("General", 0.5)])
def test_a_percent_cell_goes_by_its_format(tmp_path, company, shown, value):
    book = openpyxl.Workbook()
    for cell in ["rate", 0.5, *company]:
        book.active.append([cell])
    book.active["A2"].number_format = shown
    book.save(tmp_path / "book.xlsx")
    encoded = fitted(["5%", "200%"], "rate").encode(read_raw(tmp_path / "book.xlsx"))[:, 0]
    assert encoded.tolist() == [value, *(7 if cell == "7%" else cell for cell in company)]


def test_percent_text_follows_a_model_of_percent_cells(tmp_path):
    book = openpyxl.Workbook()
    for cell in ["growth", 0.5, 2.5]:
        book.active.append([cell])
    book.active["A2"].number_format = book.active["A3"].number_format = "0%"
    book.save(tmp_path / "book.xlsx")
    assert Schema.infer(read_raw(tmp_path / "book.xlsx")).encode({"growth": "150%"}).item() == 1.5


@pytest.mark.parametrize("keys", [("A", "a"), ("Body mass", "body_mass")])
@pytest.mark.parametrize("count", [1, 40])
def test_a_key_is_read_in_any_spelling_in_any_record(keys, count):
    records = [{keys[0]: 1}, {keys[1]: 0}] * count
    assert fitted([0.5, 2], keys[0]).encode(records)[:, 0].tolist() == [1, 0] * count
    assert as_table([dict.fromkeys(keys, 1)]).names == list(keys)


@pytest.mark.parametrize("ending", [",", "."])
def test_a_number_may_end_a_phrase(ending):
    cells = [*(f"{year}." for year in range(1980, 1999)), *[f"1995{ending}"] * 4, "(1990.)"]
    with pytest.warns(NearkinWarning, match=r"'\(1990.\)' is not a number"):
        schema = fitted(cells)
    assert decoded(schema, cells)[-3:] == [1995, 1995, None]


@pytest.mark.parametrize(
    ("cell", "value"), [("<0.05", 0.05), (">= 9", 9), ("other", None), ("see note", None)]
)
def test_one_odd_cell_stops_nothing(cell, value):
    grades = [str(grade) for grade in (9, 10, 11, 12) * 5]
    for schema in (fitted(grades), fitted([*grades, cell])):
        assert schema.fields[0].roles == ("number",)
        assert decoded(schema, ["9", cell]) == [9, value]
    with pytest.warns(NearkinWarning, match="column 'x'"):
        fitted(grades).encode({"x": [*grades, cell]})


def test_many_odd_cells_are_refused():
    with pytest.raises(InputError, match="'red' is not a number, and is the first of 4 such cells"):
        fitted([1.5, 2.5]).encode({"x": ["red", "green", "1", "blue", "red"]})
    with pytest.warns(NearkinWarning, match="'5 lb' is in 'lb'.* read as a gap"):
        assert np.isnan(fitted(["1 kg", "2 kg"]).encode({"x": ["1 kg", "3 kg", "5 lb"]})[2, 0])


def test_an_odd_target_leaves_its_row_out():
    with pytest.warns(NearkinWarning, match="'oops' is not a number"):
        target, values = read_target(["1.5", "2.5", "oops", "<0.5", "3"])
    assert target.task == "regression"
    np.testing.assert_array_equal(values, [1.5, 2.5, np.nan, 0.5, 3])


def test_a_catalogue_of_citations_is_read(data):
    table = pd.read_parquet(data / "linkage/cora/left.parquet")
    assert len(Schema.infer(table).encode(table)) == len(table)
