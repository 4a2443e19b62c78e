"""Fitting fixes how a cell is read: alone, in any batch, and from any container or file."""

import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_raw
from nearkin.table import Schema, as_table, read_target
from nearkin.table.parse.dates import DATES
from nearkin.table.parse.notation import read_cell
from nearkin.table.parse.numbers import NUMBERS

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")

NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.parametrize(
    ("trained", "cell", "value"),
    [
        (["57.399", "1.250.000"], "57.399", 57399),
        (["57,399", "1,250,000"], "57,399", 57399),
        (["57,399", "2,5"], "57,399", 57.399),
        (["57.399", "2.5"], "57.399", 57.399),
    ],
)
def test_the_decimal_mark_is_fixed(saved, trained, cell, value):
    schema = Schema.infer({"x": trained, "y": ["0.5", "1.5"]})
    files = [saved(f'x{s}y\n"{cell}"{s}0.5\n', f"{ord(s)}.csv") for s in ",;"]
    for alone in ({"x": cell, "y": "0.5"}, [[cell, "0.5"]], *map(read_raw, files)):
        assert schema.encode(alone).tolist() == [[value, 0.5]]


@pytest.mark.parametrize(
    ("trained", "later", "fault"),
    [
        (["1.250.000", "3"], ["57.399", "2.5"], "'2.5' is a number with a decimal point"),
        (["0.5", "3"], ["1,250", "2,5"], "'2,5' is a number with a decimal comma"),
        (["13/01/2024", "14/01/2024"], ["03/04/2024", "04/30/2024"], "'04/30/2024' is a month-f"),
        (["01/13/2024", "01/14/2024"], ["01/07/2023", "13/07/2023"], "'13/07/2023' is a day-f"),
    ],
)
def test_a_batch_that_contradicts_training_is_refused(saved, trained, later, fault):
    schema = Schema.infer({"x": trained})
    file = read_raw(saved("\n".join(["x", *(f'"{cell}"' for cell in later)])))
    for batch in ({"x": later}, [{"x": cell} for cell in later], file):
        with pytest.raises(InputError, match=f"as in the training table, but {fault}") as refusal:
            schema.encode(batch)
        assert refusal.value.remedy == ("dates" if "/" in later[0] else "decimal")


def test_a_number_among_text_is_not_read_as_text():
    schema = Schema.infer({"x": ["1.250.000", "3"]})
    assert schema.encode([[57.399], ["57.399"], [2.5]]).ravel().tolist() == [57.399, 57399, 2.5]


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Adelaide", "Asia/Tokyo"])
@pytest.mark.parametrize("as_text", [False, True])
def test_the_training_zone_applies_to_times_with_none(zone, as_text):
    clock = pd.Series(pd.date_range("2021-01-01 09:30", periods=60, freq="7D"))
    aware = clock.dt.tz_localize(zone)
    schema = Schema.infer({"at": aware.map(pd.Timestamp.isoformat) if as_text else aware})
    schema = Schema.from_state(schema.state())
    expected = [[moment.timestamp()] for moment in aware]
    for later in (aware, aware.dt.tz_convert("UTC"), clock, clock.astype(str), aware.astype(str)):
        assert schema.encode({"at": later}).tolist() == expected
    assert schema.encode(schema.decode(expected)).tolist() == expected


def test_read_table_keeps_the_zone_of_a_column(saved):
    path = saved("at\n2021-01-01 09:30 EST\n2021-07-01 09:30 EDT\n")
    schema, frame = Schema.infer(read_raw(path)), read_table(path)
    assert frame["at"][0] == pd.Timestamp("2021-01-01 09:30", tz=NEW_YORK)
    for rows in (slice(1), slice(2)):
        assert schema.encode(frame[rows]).tolist() == schema.encode(read_raw(path))[rows].tolist()


def test_a_zone_that_training_lacked_is_not_passed_over():
    schema = Schema.infer({"at": [date(2020, 1, 1), date(2020, 1, 2)]})
    with pytest.warns(NearkinWarning, match="read in UTC"):
        assert schema.encode({"at": "1970-01-01T01:00+01:00"}).item() == 0


@pytest.mark.parametrize("labels", [(2019, 2020), (0, 1), (7, -1)])
def test_whole_numbers_as_names_match_by_name(labels):
    frame = pd.DataFrame([[1.5, 2.5], [3.5, 4.5]], columns=labels)
    for schema in (Schema.infer(frame), Schema.from_dtypes(frame)):
        for later in (frame.iloc[:, ::-1], frame.to_numpy(), pd.DataFrame(frame.to_numpy())):
            assert schema.encode(later).tolist() == frame.to_numpy().tolist()
            assert schema.encode(later[:1]).tolist() == [[1.5, 2.5]]
    with pytest.raises(InputError, match="no column '2020'"):
        Schema.infer(frame.set_axis([2019, 2020], axis=1)).encode({2019: 1, 2021: 2})


@pytest.mark.parametrize(
    "labels", [["NA", "Pass"], ["alt", "null"], ["Polish", "polish"], ["1", "1.0"]]
)
def test_labels_in_memory_are_literal(labels):
    target, codes = read_target([*labels, *labels, None, ""])
    assert target.classes.tolist() == labels
    np.testing.assert_array_equal(codes, [0, 1, 0, 1, np.nan, np.nan])


def text_table(draw):
    """Columns of text in drawn conventions, and the matrix that they mean."""
    point, between = draw.choice([(".", ","), (",", "."), (",", " "), (".", "")])
    unit = draw.choice(["{}", "{} %", "€{}", "{} bhp"])
    layout = draw.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y %H:%M", "%Y-%m-%d"])

    def number(value, decimals):
        return f"{value:,.{decimals}f}".translate({46: point, 44: between})

    rows, matrix = [], []
    for row in range(14):  # the first row shows each convention, and the others seldom do
        price = draw.randrange(1000, 999_000) if row else 1_250_000
        rate = draw.randrange(1000, 9999) / 1000 if row else 0.125
        day = datetime(2021, draw.randint(1, 12), draw.randint(1, 12) if row else 28, tzinfo=UTC)
        at = day.replace(hour=draw.randrange(4, 24), tzinfo=NEW_YORK)
        cells = [unit.format(number(price, 0)), number(rate, 3), day.strftime(layout), str(at)]
        values = [price, rate, day.timestamp(), at.timestamp()]
        if row > 2:
            gap = draw.randrange(4)
            cells[gap], values[gap] = draw.choice(["", "n/a", "***", " - "]), np.nan
        rows.append(cells)
        matrix.append(values)
    return pd.DataFrame(rows, columns=["price", "rate", "day", "at"]), np.array(matrix)


@pytest.mark.parametrize("seed", range(16))
def test_a_row_of_text_encodes_alike_in_any_company(seed, tmp_path):
    draw = random.Random(seed)
    frame, expected = text_table(draw)
    schema = Schema.from_state(Schema.infer(frame).state())
    savers = [
        lambda part, path: part.to_csv(path, index=False, sep=draw.choice(",;\t")),
        lambda part, path: part.to_parquet(path, index=False),
        lambda part, path: part.to_excel(path, index=False),
    ]
    for size in (1, 1, 2, 5, 14):
        rows = draw.sample(range(len(frame)), size)
        part, path = frame.iloc[rows], tmp_path / "part.xlsx"
        draw.choice(savers)(part, path)
        file = read_raw(path, expected=schema.names)
        for later in (part, as_table(part), part.to_dict("records"), part.to_numpy(), file):
            np.testing.assert_array_equal(schema.encode(later), expected[rows])


TRAINED = {
    "plain": [0.5, -0.25, 0.75],
    "money": ["1.234,50 €", "7 €", "9 €"],
    "year": ["1999", "2005", "2010", "N.V.", "N.V.", ">2020", ">2020", "2011", "2012"],
    "wait": ["1h 5m", "2h", "5m"],
    "day": ["13/01/2024", "14/01/2024", "15/01/2024"],
    "at": [datetime(2021, month, 1, tzinfo=NEW_YORK) for month in (1, 5, 9)],
    "colour": ["red", "green", "1"],
    "flag": [True, False, True],
    "size": ["small", "medium", "large"],
}
CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, "", " n/a ", "***", "oops", "{}", "inf", np.inf, True, False),
    *(1, 0, 2.5, 57.399, 2**70, np.float32(0.1), np.int8(3), np.True_, np.str_("RED"), "yes"),
    *("1", "1.250", "1,250", "2,5", "2.5 €", "$3", "12%", "3k", "n.v.", ">2021", "9:30", "2h 1m"),
    *("03/04/2024", "03.04.2024", "04/30/2024", "2024-01-02 03:04:05.678", "2024-01-02T03:04Z"),
    *(date(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5, 678), datetime(2021, 6, 1, tzinfo=NEW_YORK)),
    *(pd.Timestamp("2020-01-02 03:04:05.123456789"), pd.Timestamp("2020-01-02", tz="Asia/Tokyo")),
    *(np.datetime64("2020-01-02T03:04"), timedelta(minutes=5), " Large", "huge", b"red"),
]


def outcome(schema, X):
    try:
        return schema.encode(X)
    except InputError:
        return None


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize("learn", [Schema.infer, Schema.from_dtypes])
def test_a_cell_on_its_own_is_read_as_in_a_column(name, learn):
    schema, draw, alone = learn({name: TRAINED[name]}), random.Random(0), []
    for cell in CELLS:
        expected = outcome(schema, as_table({name: [cell]}))
        for row in ({name: cell}, [{name: cell}]):
            np.testing.assert_array_equal(outcome(schema, row), expected, err_msg=repr(cell))
        alone += [(cell, expected[0])] if expected is not None else []
    for cell, _ in draw.sample(alone, min(len(alone), 12)):
        frame = pd.DataFrame({name: [cell]})
        np.testing.assert_array_equal(outcome(schema, frame), outcome(schema, as_table(frame)))
    for _ in range(25):
        cells, expected = zip(*draw.sample(alone, 2), strict=True)
        if (together := outcome(schema, as_table({name: list(cells)}))) is not None:
            np.testing.assert_array_equal(together, expected, err_msg=repr(cells))


@pytest.mark.filterwarnings("error")
def test_a_usual_row_needs_no_column():
    schema = Schema.infer({name: cells[:3] for name, cells in TRAINED.items()})
    row = {name: cells[0] for name, cells in TRAINED.items()}
    blocks = [field.encode_cell(row[field.name]) for field in schema.used]
    assert [value for block in blocks for value in block] == schema.encode(as_table(row))[
        0
    ].tolist()


def drawn_number(draw):
    return "".join(draw.choices([*"0123456789" * 2, *".,-+e", "inf", "nan"], k=draw.randint(1, 6)))


def drawn_moment(draw):
    day = f"{draw.randint(1000, 2999)}-{draw.randint(0, 13):02}-{draw.randint(0, 32):02}"
    return day + draw.choice(["", f" {draw.randint(0, 25):02}:59", "T23:10:59.123456", " 01:02:60"])


@pytest.mark.parametrize(("notation", "drawn"), [(NUMBERS, drawn_number), (DATES, drawn_moment)])
def test_casting_a_column_agrees_with_reading_its_cells(notation, drawn):
    draw, cast = random.Random(0), 0
    for cell in (drawn(draw) for _ in range(600)):
        if parsed := notation.cast(pa.array([cell, "n/a"], pa.large_string())):
            reading = read_cell(cell, notation)[parsed.convention == ","]
            np.testing.assert_array_equal(parsed.values, [reading, np.nan], err_msg=cell)
            cast += 1
    assert cast > 200


@pytest.mark.parametrize("more", [{}, {"word": ["a", "b"], "flag": pd.array([True, None])}])
def test_one_row_of_a_frame_keeps_its_types(more):
    frame = pd.DataFrame({"code": [2**60, 2**60 + 1], "x": np.float32([0.1, 0.2])} | more)
    schema = Schema.infer(frame)
    np.testing.assert_array_equal(schema.encode(frame[1:]), schema.encode(frame)[1:])


def test_dicts_are_rows_or_columns():
    schema = Schema.infer({"a": np.array([1.5, 2.5]), "b": pd.Series(["x", "y"], name="other")})
    assert schema.encode({"B": "y", "a": 3, "extra": [1, 2]}).tolist() == [[3, 1]]
    for count in (1, 40):
        rows = [{"a": 1, "b": "x"}, {"b": "y"}] * count
        np.testing.assert_array_equal(schema.encode(rows), [[1, 0], [np.nan, 1]] * count)
    with pytest.raises(InputError, match="no column 'b'"):
        schema.encode({"a": 1})
    with pytest.raises(InputError, match="'b' has 1 value, but column 'a' has 2"):
        as_table({"a": [1, 2], "b": ["x"]})


def test_newer_dtypes_are_read():
    words = np.array([["b"], ["a"], [None]], np.dtypes.StringDType(na_object=None))
    np.testing.assert_array_equal(Schema.infer(words).encode(words).ravel(), [1, 0, np.nan])
    assert read_target(words[:2, 0])[0].classes.tolist() == ["a", "b"]
    wide = pl.DataFrame({"a": [1, 5, None], "b": [2**100, 1, 1]}, {"a": pl.Int128, "b": pl.Int128})
    assert [c.cells.to_pylist() for c in as_table(wide).columns] == [
        [1, 5, None],
        [str(2**100), "1", "1"],
    ]


def test_an_exact_level_is_found_as_its_text():
    schema = Schema.from_dtypes({"flag": [True, None], "word": ["3", "a"]})
    assert schema.encode({"flag": ["True", "maybe"], "word": [3, 4]}).tolist() == [[1, 0], [2, 2]]
