import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import InputError
from nearkin.io.files import read_raw
from nearkin.table import Schema, Target, as_table, read_target
from nearkin.table.table import CLASSES

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")

N = 300
RNG = np.random.default_rng(0)


def cycled(*values):
    return [values[at] for at in RNG.integers(len(values), size=N)]


COLUMNS = {
    "height": ("number", RNG.normal(size=N).tolist()),
    "income": ("number", RNG.integers(10**4, 10**6, N).tolist()),
    "hour": ("number", [at % 24 for at in range(N)]),
    "year": ("number", list(range(1700, 1700 + N))),
    "start": ("number", cycled("9:30", "17:05", "8:00 PM")),
    "colour": ("category", cycled("red", "green", None)),
    "tick": ("category", cycled("x", None)),
    "flag": ("category", cycled(True, False)),
    "zip": ("category", cycled("01067", "75001")),
    "store_id": ("category", cycled(4, 17, 23)),
    "part": ("category", cycled("1", "2", "A", "B7", "3", "C")),
    "size": ("ordered", cycled("Small", "Large", "Medium")),
    "children": ("ordered", cycled("0", "1", "2", "3+")),
    "band": ("ordered", cycled("<18", "18-24", "25-64", "65+")),
    "born": ("date", [date(2000, 1, 1) + timedelta(days=at) for at in range(N)]),
    "sold": ("date", cycled("13/01/2024", "01/02/2024")),
    "no": ("identifier", list(range(N))),
    "Serial Number": ("identifier", RNG.choice(3 * N, N, replace=False).tolist()),
    "CustomerID": ("identifier", RNG.integers(10**9, size=N).tolist()),
    "rank": ("number", RNG.permutation(N).tolist()),
    "time_id": ("number", list(range(N))),
    "token": ("identifier", [f"u{at:x}" for at in range(N)]),
    "review": ("free text", [f"the visit number {at} was fine" for at in range(N)]),
    "planet": ("constant", cycled("Earth", "EARTH ")),
    "nothing": ("constant", [None] * N),
}
VALUES = {name: values for name, (_, values) in COLUMNS.items()}
KINDS = {name: kind for name, (kind, _) in COLUMNS.items()}


def kinds_of(table, **options):
    return {field.name: field.kind for field in Schema.infer(table, **options).fields}


def test_kinds(frame_of):
    assert kinds_of(frame_of(VALUES)) == KINDS


def test_text_gives_what_types_give(saved):
    frame = pd.DataFrame(VALUES)
    raw = read_raw(saved(frame.to_csv(index=False)))
    assert kinds_of(raw) == KINDS
    for fitted in (frame, raw):
        schema = Schema.infer(fitted)
        np.testing.assert_array_equal(schema.encode(raw), schema.encode(frame))


def test_row_order_changes_nothing():
    frame = pd.DataFrame(VALUES)
    assert Schema.infer(frame.sample(frac=1, random_state=1)) == Schema.infer(frame)


def test_copies_of_rows_hide_no_identifier():
    assert kinds_of(pd.concat([pd.DataFrame(VALUES)] * 3)) == KINDS


def test_a_row_number_is_left_out_of_titanic_sorted_by_target(data):
    frame = pd.read_csv(data / "titanic.csv").sort_values("Survived").assign(record=range(891))
    field = Schema.infer(frame).field("record")
    assert not field.used
    assert "row number" in field.reason


def test_evenly_spaced_numbers_stay_when_nothing_else_can_help():
    assert kinds_of(np.arange(100.0)[:, None]) == {"x0": "number"}


def test_a_category_may_have_thousands_of_levels():
    frame = pd.DataFrame({"shop": [f"s{n}" for n in RNG.zipf(1.2, 20_000)]})
    (field,) = Schema.infer(frame).fields
    assert field.kind == "category"
    assert len(field.levels) > 3000


def test_given_kinds_rule():
    kinds = {"NO": "number", "hour": "category", 0: "identifier", "colour": ["red", "green"]}
    schema = Schema.infer(pd.DataFrame(VALUES), kinds)
    assert [schema.field(name).kind for name in ("no", "hour", "height")] == list(kinds.values())[
        :3
    ]
    assert schema.field("colour").levels == ("red", "green")
    assert schema.field("band").levels == ("<18", "18-24", "25-64", "65+")


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"color": "category"}, "no column 'color'. Is 'colour' meant"),
        ({"colour": "hue"}, "'hue' is not a kind"),
        ({"colour": "number"}, "nor is any other cell"),
        ({"colour": ["red"]}, "'green' is not among the given levels"),
        (["colour"], "must map columns"),
    ],
)
def test_wrong_kinds_are_refused(kinds, message):
    with pytest.raises(InputError, match=message):
        Schema.infer(pd.DataFrame(VALUES), kinds)


def test_the_state_is_json_without_unused_values():
    frame = pd.DataFrame(VALUES)
    schema = Schema.infer(frame)
    text = json.dumps(schema.state())
    assert Schema.from_state(json.loads(text)) == schema
    assert "Earth" not in text
    assert "visit" not in text


@pytest.mark.parametrize(
    "damage",
    [
        {"kind": "blob"},
        {"levels": ["a", "a"]},
        {"levels": [None]},
        {"exact": 3},
        {"holds": "blob"},
        {"kind": "number", "words": [1]},
        {"kind": "place", "origin": [0.0, 200.0]},
        {"kind": "point", "origin": ["a", "b"]},
        {"kind": "vector", "length": -1},
        {"kind": "date", "last_year": 5},
        {"kind": "free text", "vocabulary": {"hashes": "not Base64"}},
    ],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(InputError, match="damaged"):
        Schema.from_state({"named": True, "columns": [{"name": "a", "kind": "category"} | damage]})


@pytest.mark.parametrize(
    ("trained", "asked", "codes"),
    [
        (["female", "male"], ["Male", " FEMALE ", "male.", "other", "n/a"], [1, 0, 1, 2, np.nan]),
        (["01", "02"], [1, 2, 3], [0, 1, 2]),
        ([1, 2], ["1.0", "02", "2,0"], [0, 1, 1]),
        (["1", "2"], [1.0, 2.0], [0, 1]),
        ([False, True], ["TRUE", "0", "yes"], [1, 0, 1]),
        (["0", "1"], [True, False], [1, 0]),
        (["a", "A", "b", "B"], ["A", "a", "B"], [0, 2, 1]),
        (["01", "1"], ["1", "01", "001"], [1, 0, 2]),
        (["1.1", "1.10"], ["1.10", "1.1"], [1, 0]),
        (["4WD", "FWD"], [4, 2], [0, 2]),
        (["4WD", "FWD"], ["4X"], [2]),
        (["M", "m", "F", "f"], ["m", "f"], [1, 0]),
        (["L'Haÿ", "x"], ["l’hay\u0308"], [0]),
    ],
)
def test_levels_match_however_they_are_spelled(trained, asked, codes):
    schema = Schema.infer(pd.DataFrame({"x": trained * 3}), {"x": "category"})
    np.testing.assert_array_equal(schema.encode(pd.DataFrame({"x": asked}))[:, 0], codes)


def test_dtypes_alone_infer_nothing(frame_of):
    schema = Schema.from_dtypes(frame_of({"n": [1, 2, 3], "word": ["b", "NA", "B"]}))
    query = frame_of({"extra": [0, 0, 0], "WORD": ["NA", "b ", None], "n": [4, None, 6]})
    np.testing.assert_array_equal(schema.encode(query), [[4, 1], [np.nan, 3], [6, np.nan]])
    assert schema.unseen(query) == {"word": 1}
    assert schema.extended(query).field("word").levels == ("B", "NA", "b", "b ")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"], ordered=True)}),
        pl.DataFrame({"x": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "mid", "hi"]))}),
    ],
)
def test_a_declared_order_gives_ranks(frame):
    for schema in (Schema.from_dtypes(frame), Schema.infer(frame)):
        matrix = schema.encode(pd.DataFrame({"x": ["hi", "lo", "huge"]}))
        np.testing.assert_array_equal(matrix[:, 0], [2, 0, np.nan])


def test_decoding_gives_the_original_values(frame_of):
    values = {name: VALUES[name] for name in ("height", "hour", "colour", "flag", "born", "size")}
    schema = Schema.infer(frame_of(values))
    assert schema.decode(schema.encode(frame_of(values))) == values


@pytest.mark.parametrize("dtype", [object, str])
def test_arrays_match_by_position(dtype):
    array = np.array([[1.5, "a"], [2.5, "b"]], dtype)
    schema = Schema.infer(array)
    assert schema.encode([[3, "b"]]).tolist() == [[3, 1]]
    with pytest.raises(InputError, match="has 1 column, but the model was fitted on 2"):
        schema.encode(array[:, :1])


def test_unusual_dtypes_are_read():
    frame = pd.DataFrame(
        {
            "mixed": [1, "a", None],
            "huge": [10**30, 1, 2],
            "half": np.float16([1, np.nan, 2]),
            "sparse": pd.arrays.SparseArray([0, 0, 1]),
            "period": pd.period_range("2020-01", periods=3, freq="M"),
            "bins": pd.cut([1, 5, 9], [0, 2, 6, 10]),
            "lists": [[1], [2], [1]],
            "bytes": [b"a", b"\xff", None],
            "wait": pd.to_timedelta([1, 2, None], "min"),
        }
    )
    decoded = (schema := Schema.infer(frame)).decode(schema.encode(frame))
    first = [values[0] for values in decoded.values()]
    assert first == ["1", 1e30, 1, 0, date(2020, 1, 1), "(0, 2]", "[1]", "a", timedelta(minutes=1)]


def test_infinity_is_refused_by_row_and_column():
    frame = pd.DataFrame({"a": [1, 2, -np.inf]})
    with pytest.raises(InputError, match="Row 2, column 'a': '-inf' is infinity"):
        Schema.infer(frame).encode(frame)


@pytest.mark.parametrize("typed", ["Call Failure", "call_failure", " CALLFAILURE", "call-failure"])
def test_a_name_is_found_however_it_is_typed(typed):
    assert as_table(pd.DataFrame({"Call  Failure": [1]})).find(typed) == "Call  Failure"


def test_close_names_are_not_confused():
    frame = pd.DataFrame({"ab": [1.5, 2], "AB": [3.5, 4], "x.1": [1, 2], "x1": [5, 6]})
    schema = Schema.from_dtypes(frame)
    assert schema.encode(frame.iloc[:, ::-1]).tolist() == frame.to_numpy().tolist()
    with pytest.raises(InputError, match="no column 'ab', which the model needs"):
        schema.encode(frame.drop(columns="ab"))
    with pytest.raises(InputError, match="fits several columns: 'ab', 'AB'"):
        as_table(frame).column("Ab")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2], "2-D"),
        ("data.csv", "read_table"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "repeats the column name 'a'"),
        (np.ones((2, 2), complex), "Complex"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        as_table(table)


def test_groups_ignore_case_and_leave_gaps_alone():
    codes = as_table(pd.DataFrame({"g": ["a", None, "A ", "", "b"]})).column("g").group_codes()
    assert codes[0] == codes[2]
    assert len(set(codes)) == 4


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (cycled("a", "b"), "classification"),
        (cycled(0.5, 1.5), "classification"),
        (cycled(*range(10)), "classification"),
        (cycled("01", "02", "30"), "classification"),
        (list(range(26)) * 20, "classification"),
        (RNG.poisson(12, 3000).tolist(), "regression"),
        (cycled("1,5", "2,5", "7"), "regression"),
        ([120, 340, 200, 95], "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert read_target(values)[0].task == task


def test_labels_keep_their_spelling_and_type(saved):
    column = read_raw(saved("y,x\n10.0,1\n2.0,1\n,1\n?,1\n2.0,1\n")).column("y")
    target, codes = read_target(column)
    assert target.classes.tolist() == ["2.0", "10.0"]
    np.testing.assert_array_equal(codes, [1, 0, np.nan, np.nan, 0])
    assert target.encode([2, 10, 3]).tolist() == [0, 1, 2]
    for labels in (np.int8([3, 1]), np.array([True, False]), np.array([" b", " a"], object)):
        target = Target.from_state(json.loads(json.dumps(read_target(labels)[0].state())))
        np.testing.assert_array_equal(target.classes, np.unique(labels), strict=True)


@pytest.mark.parametrize(
    ("values", "task", "message"),
    [
        (np.arange(CLASSES + 1), "classification", "the limit is 10,000"),
        (["1.5", "oops"] * 4, "regression", "'oops' is not a number.*ask for classification"),
        (["a", "b"], "regression", "'a' is not a number, which regression needs"),
        ([None, None], None, "no value in any row"),
        ([1.5, np.inf, 3], None, "infinity"),
        (["2020-01-01", "2020-01-02"], None, "holds dates"),
        (np.ones((2, 2)), None, "one column"),
    ],
)
def test_a_bad_target_is_refused(values, task, message):
    with pytest.raises(InputError, match=message):
        read_target(values, task)
