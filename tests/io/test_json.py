"""The table in a JSON file is found, however it is laid out."""

import json

import pandas as pd
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_raw

FRAME = pd.DataFrame({"town": ["Ulm", "Bern", None], "n": [1.5, None, 3]})
ROWS = [["town", "n"], ["Ulm", 1.5], ["Bern", None], [None, 3]]
RECORDS = json.loads(FRAME.to_json(orient="records"))
COLUMNS = {name: [record[name] for record in RECORDS] for name in FRAME}
FIELDS = [{"name": "town"}, {"name": "n"}]


@pytest.mark.parametrize(
    "value",
    [
        *(json.loads(FRAME.to_json(orient=way)) for way in ["columns", "index", "split", "table"]),
        json.loads(FRAME.to_json(orient="split", index=False)),
        {"result": {"records": RECORDS}},
        {"ok": True, "a": {"b": {"total": 3, "towns": RECORDS, "tags": ["x"]}}},
        {"ok": True, "frame": json.loads(FRAME.to_json())},
        {"columns": FIELDS, "data": ROWS[1:]},
        COLUMNS,
        {"zone": "UTC", "hourly": COLUMNS},
        ROWS,
        {"values": ROWS},
    ],
)
def test_any_layout_gives_the_table(rows_of, saved, value):
    frame = read_table(saved(json.dumps(value)))
    assert rows_of(frame) == ROWS
    assert not frame.attrs


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("labels", [[17, 5, 9], ["a", "b", "c"]])
def test_an_index_that_does_not_count_the_rows_is_a_column(rows_of, saved, orient, labels):
    frame = read_table(saved(FRAME.set_axis(labels).to_json(orient=orient)))
    assert rows_of(frame) == [[n, *row] for n, row in zip(["index", *labels], ROWS, strict=True)]


def test_lists_of_values_have_made_up_names(rows_of, saved):
    assert rows_of(read_table(saved(FRAME.to_json(orient="values")))) == [["x0", "x1"], *ROWS[1:]]
    words = saved('[["a", "b"], ["c", "d"]]')
    with pytest.raises(InputError, match="may be names or data"):
        read_table(words)
    assert rows_of(read_table(words, header=False)) == [["x0", "x1"], ["a", "b"], ["c", "d"]]


def test_labels_and_cells_that_leave_the_orient_open(saved):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}, index=["x", "y", "z"])
    with pytest.warns(NearkinWarning, match=r"\('a', 'b'\) as its columns"):
        assert read_table(saved(frame.to_json()))["b"].tolist() == [4, 5, 6]
    by_row = saved(frame.to_json(orient="index"))
    with pytest.raises(InputError, match="may be its rows or its columns"):
        read_table(by_row)
    assert read_raw(by_row, expected=["b"]).column("b").texts() == ["4", "5", "6"]


def test_the_rows_are_told_from_a_description_of_their_fields(rows_of, saved):
    path = saved(json.dumps({"success": True, "result": {"fields": FIELDS, "records": RECORDS}}))
    with pytest.warns(NearkinWarning, match="under 'result.records'"):
        assert rows_of(read_table(path)) == ROWS


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"train": RECORDS, "test": RECORDS}, "several keys: 'train', 'test'"),
        ({"result": {"fields": FIELDS, "records": []}}, "no records"),
        ({"a": [1, 2], "b": [3]}, "nor columns of one length"),
        ({"columns": ["a", "b"], "data": [[1, 2], [3]]}, "record 2 does not have a cell for each"),
        ({"columns": ["a", "a"], "data": [[1, 2]]}, "repeats the column name"),
        ({"columns": ["a"], "index": [4, 5], "data": [[1]]}, "one label for each row"),
        ([{"a": 1}, 2], "not records"),
    ],
)
def test_what_is_not_one_table_is_refused(saved, value, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(json.dumps(value)))


def test_one_record_with_a_list_of_objects_is_known_by_the_wanted_names(saved):
    path = saved(json.dumps({"n": 2, "order": {"lines": [{"sku": "a"}, {"sku": "b"}]}}))
    assert read_raw(path, expected=["n"]).names == ["n", "order.lines"]
    assert read_raw(path, expected=["n", "sku"]).names == ["sku"]


def test_spellings_of_a_key_are_one_column(rows_of, saved):
    assert rows_of(read_table(saved('[{"A": 1}, {"a": 0}]'))) == [["A"], [1], [0]]
    lines = '{"at": {"Zip Code": "x"}}\n{"At": {"zip_code": "y"}}\n'
    assert rows_of(read_table(saved(lines))) == [["at.Zip Code"], ["x"], ["y"]]


def test_geojson_gives_its_properties_and_coordinates(saved):
    point = {"type": "Point", "coordinates": [-73.9, 40.7]}
    features = [{"type": "Feature", "properties": each, "geometry": point} for each in RECORDS]
    table = read_raw(saved(json.dumps({"type": "FeatureCollection", "features": features})))
    assert table.column("properties.town").texts() == ["Ulm", "Bern", None]
    assert table.column("geometry.coordinates").texts() == ["[-73.9, 40.7]"] * 3
