import contextlib
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.table import Schema, as_table, read_target
from nearkin.table.kinds.registry import KINDS
from nearkin.table.parse.dates import month_order

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")


def encode(kind, cells, **more):
    table = as_table(pd.DataFrame({"x": pd.Series(cells, dtype=object)}))
    return KINDS[kind]("x", **more).encode(table.column("x")).tolist()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[("1,5", 1.5), ("1.234,5", 1234.5), ("1,234.5", 1234.5), ("1 234,5", 1234.5)],
        *[("1'234.5", 1234.5), ("1,23,456.5", 123456.5), ("1.234.567", 1234567), ("0,123", 0.123)],
        *[("1234,567", 1234.567), (".5", 0.5), (",5", 0.5), ("5.", 5), ("+3", 3), ("−3", -3)],
        *[("1,5E-3", 0.0015), ("-1e+3", -1000), ("(12.50)", -12.5), ("12,50-", -12.5)],
        *[("-$5.25", -5.25), ("$-5.25", -5.25), ("$.50", 0.5), ("($1,200.00)", -1200)],
        *[("Rs.500", 500), ("Rs. 1,500.5", 1500.5), ("12,5 kr.", 12.5), ("$1,200", 1200)],
        *[("12.5%", 12.5), ("3,5 kg", 3.5), ("80 m²", 80), ("36 months", 36), ("-4°C", -4)],
        *[("1248 CC", 1248), ("23.4 kmpl", 23.4), ("5 mg/dL", 5), ("10,000+", 10_000)],
        *[("19M", 19e6), ("850k", 850e3), ("€1.1m", 1.1e6), ("2.5 million", 2.5e6), ("3 MB", 3)],
        *[("１２００．５０", 1200.5), ("－３", -3), ("٣٥", 35)],
    ],
)
def test_numbers(cell, value):
    assert encode("number", [cell]) == [value]


@pytest.mark.parametrize("cell", ["1,2,3", "1.2.3", "12,34.5", "--5", "5$5", "1e", "0x1F", "1_000"])
def test_malformed_numbers_are_gaps(cell):
    with pytest.warns(NearkinWarning, match=r"Row 1, column 'x'.* is not a number"):
        np.testing.assert_array_equal(encode("number", ["1.5", cell]), [1.5, np.nan])


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *[("15/02/24", "2024-02-15"), ("2/15/99", "1999-02-15"), ("20240215", "2024-02-15")],
        *[("1st of March 2024", "2024-03-01"), ("3. März 2024", "2024-03-03")],
        *[("14 juillet 1789", "1789-07-14"), ("5 de mayo de 2020", "2020-05-05")],
        *[("Sept. 5, 2020", "2020-09-05"), ("2024年1月2日", "2024-01-02"), ("2024-03", "2024-03")],
        *[("2/15/2024 12:05 PM", "2024-02-15T12:05"), ("2/15/2024 12:05 am", "2024-02-15T00:05")],
        *[("2024-02-15T01:00:00.5-05:30", "2024-02-15T06:30:00.5"), ("05/05/2024", "2024-05-05")],
        *[
            ("1990 Q3", "1990-07-01"),
            ("2019.04.19.", "2019-04-19"),
            ("2019. 4. 19. 10:30", "2019-04-19T10:30"),
        ],
        *[
            ("2020-01-05 10:00:00 EST", "2020-01-05T15"),
            ("5 Jul 2020 1:00 PM PDT", "2020-07-05T20"),
        ],
        *[
            ("Sun Jan 05 10:00:00 +0000 2020", "2020-01-05T10"),
            ("1/1/20 9:00 GMT+2", "2020-01-01T07"),
        ],
        *[("Sun Jan  5 10:00:00 2020", "2020-01-05T10"), ("2020-01-05 10:00 IST", "2020-01-05T10")],
    ],
)
def test_dates(cell, moment):
    assert encode("date", [cell]) == [np.datetime64(moment, "ms").astype(int) / 1000]


@pytest.mark.parametrize("cell", ["30/02/2024", "2023-02-29", "13/13/2024", "1/1/2024 25:00", "7"])
def test_impossible_dates_are_gaps(cell):
    with pytest.warns(NearkinWarning, match=r"Row 1, column 'x'.* is not a .*date"):
        np.testing.assert_array_equal(encode("date", ["1970-01-01", cell]), [0, np.nan])


def test_day_or_month_first_is_never_guessed(saved):
    path = saved("day,n\n01/01/2024,1\n03/04/2024,2\n")
    with pytest.raises(InputError, match=r"line 3, column 'day': '03/04/2024'.*day-first"):
        read_table(path)
    assert read_table(path, dates="day-first")["day"][1] == pd.Timestamp("2024-04-03")
    assert read_table(path, dates="month-first")["day"][1] == pd.Timestamp("2024-03-04")


def test_one_column_settles_another(saved):
    frame = read_table(saved("a;b;c;d\n03/04/2024;04/30/2024;1.250;0,5\n"))
    assert (frame["a"][0], frame["c"][0]) == (pd.Timestamp("2024-03-04"), 1250)


def test_a_column_with_both_orders_is_refused_if_a_cell_could_be_either(saved):
    both = "a\n30/04/2024\n29/04/2024\n04/30/2024\n"
    with pytest.warns(NearkinWarning, match=r"line 4.*'04/30/2024'.* read as a month-first date"):
        assert read_table(saved(both))["a"].dt.day.tolist() == [30, 29, 30]
    with pytest.raises(InputError, match=r"line 5.*'03/04/2024'.* '30/04/2024' and '04/30/2024'"):
        read_table(saved(both + "03/04/2024\n"))


def test_the_training_order_decides_a_doubtful_date(saved):
    schema = Schema.infer(read_raw(saved("day\n04/30/2024\n05/01/2024\n")))
    doubtful = read_raw(saved("day\n03/04/2024\n"))
    assert schema.fields[0].spell(schema.encode(doubtful)[0, 0]) == "2024-03-04"
    told = read_raw(saved("day\n03/04/2024\n"), ReadOptions(dates="day-first"))
    assert schema.fields[0].spell(schema.encode(told)[0, 0]) == "2024-04-03"


@pytest.mark.parametrize("text", ["a;b\nx;1.250\n", "a;b\nx;1,250\n", "a\tb\nx\t1,250\n"])
def test_a_doubtful_mark_is_refused(saved, text):
    with pytest.raises(InputError, match=r"line 2, column 'b'.*decimal point or .* comma"):
        read_table(saved(text))
    readings = {read_table(saved(text), decimal=mark)["b"][0] for mark in ".,"}
    assert readings == {1.25, 1250}


def test_a_comma_separated_file_has_a_decimal_point(saved):
    assert read_table(saved('a,b\n1.250,"1,250"\n')).iloc[0].tolist() == [1.25, 1250]


def test_a_stray_word_is_a_gap_and_is_named(saved):
    path = saved("n,m\n" + "".join(f"{n},1\n" for n in [1, 2, 2, "twelve", 1, 2]))
    for frame in (read_table(path), read_table(path, kinds={"N": "number"})):
        assert frame["n"].isna().tolist() == [False, False, False, True, False, False]
        assert "line 5, column 'n': 'twelve'" in frame.attrs["notes"][0]
    assert read_table(path, kinds={"n": "category"})["n"].cat.categories.size == 3


@pytest.mark.parametrize("odd", [["136A", "136A"], ["K7", "K8", "A12"]])
def test_numbers_that_become_labels_are_noted(saved, odd):
    frame = read_table(saved("\n".join(["family", *map(str, range(40)), *odd])))
    assert frame["family"].tolist()[-2:] == odd[-2:]
    assert f"line 42, column 'family': '{odd[0]}' makes" in frame.attrs["notes"][0]


def test_a_word_that_was_a_gap_in_training_needs_no_warning_later():
    schema = Schema.infer(pd.DataFrame({"n": ["1.5", "2", "[masked]"]}), {"n": "number"})
    with pytest.warns(NearkinWarning) as caught:
        assert np.isnan(schema.encode(pd.DataFrame({"n": ["[masked]", "oops"]}))).all()
    assert ["'oops'" in str(each.message) for each in caught] == [True]


def test_codes_and_long_identifiers_keep_every_digit(saved):
    text = "zip,card,mixed\n01067,12345678901234567891,9007199254740993\n75001,,1\n10115,,2\n"
    frame = read_table(saved(text))
    assert frame.iloc[0].tolist() == ["01067", "12345678901234567891", "9007199254740993"]


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (["DE", "FR", "NA"], ["DE", "FR", "NA"]),
        (["EMEA", "APAC", "NA"], ["EMEA", "APAC", "NA"]),
        (["male", "female", "NA"], ["male", "female"]),
        (["YES", "NO", "NA"], ["YES", "NO"]),
        (["Fe", "Na", "n/a"], ["Fe", "Na"]),
        (["None", "[masked]", "-", "+", "?", "#N/A"], ["None", "[masked]", "-", "+"]),
    ],
)
def test_gap_words_that_are_real_levels(saved, words, kept):
    path = saved("word,n\n" + "".join(f"{word},1\n" for word in words))
    assert read_table(path)["word"].dropna().tolist() == kept
    assert read_target(read_raw(path).column("word"))[0].classes.tolist() == sorted(kept)


def test_units_are_not_mixed_up():
    schema = Schema.infer(pd.DataFrame({"price": ["$5.50", "$7"], "rate": [0.1, 0.5]}))
    query = pd.DataFrame({"price": ["6 USD"], "rate": ["12%"]})
    assert schema.encode(query).tolist() == [[6, 0.12]]
    with pytest.raises(InputError, match=r"'6 €' is in '€', but .* in '\$'"):
        schema.encode(query.assign(price="6 €"))
    (field,) = Schema.infer(pd.DataFrame({"pack": ["500 g", "1 kg"] * 5})).fields
    assert (field.kind, field.levels) == ("category", ("1 kg", "500 g"))


@pytest.mark.parametrize("seed", range(10))
def test_spelled_values_come_back(seed):
    draw = random.Random(seed)
    point, between = draw.choice([(".", ","), (",", "."), (",", "\u202f"), (".", "’"), (",", "")])
    unit = draw.choice(["{}", "{} %", "€{}", "{} zł"])
    numbers = [round(draw.uniform(-1, 1) * 10 ** draw.randrange(12), 4) for _ in range(200)]
    cells = [unit.format(f"{n:,.4f}".translate({46: point, 44: between})) for n in numbers]
    assert encode("number", cells) == numbers

    start = datetime(1850, 1, 1, tzinfo=UTC)
    moments = [start + timedelta(seconds=draw.randrange(10**10)) for _ in range(200)]
    layout = draw.choice(["%d/%m/%Y", "%m-%d-%Y", "%a, %d %b %Y", "%B %d, %Y", "%Y.%m.%d"])
    layout += draw.choice([" %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%S%z"])
    assert encode("date", [m.strftime(layout) for m in moments]) == [m.timestamp() for m in moments]


PIECES = [
    *"0123456789" * 3,
    *".,.,-+ /:eE%$€()'T\u00a0−٣５\0\n",
    *("2024", "12", "000", "999", "NA", "inf", "nan", "Mar", "PM", "kg", "Rs.", "EUR", "Z", "e999"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_fuzzed_cells_give_values_or_clear_errors(seed):
    draw, read = random.Random(seed), 0
    for _ in range(25):
        cells = [
            "".join(draw.choices(PIECES, k=draw.randint(0, 7))) for _ in range(draw.randint(1, 3))
        ]
        frame = pd.DataFrame({"x": cells})
        for kinds in (None, {"x": "number"}, {"x": "date"}, {"x": "ordered"}):
            try:
                schema = Schema.infer(frame, kinds)
                matrix = schema.encode(frame)
                schema.decode(matrix)
                read_target(cells)
            except InputError:
                continue
            assert not np.isinf(matrix).any()
            read += 1
    assert read


def test_a_fuzzed_cell_that_python_reads_has_the_same_value():
    draw = random.Random(0)
    cells = [
        "".join(draw.choices("0123456789012345.-+e", k=draw.randint(1, 6))) for _ in range(3000)
    ]
    values = {}
    for cell in cells:
        with contextlib.suppress(ValueError):
            values[cell] = float(cell)
    finite = {cell: value for cell, value in values.items() if np.isfinite(value)}
    assert encode("number", [*finite, "1,000.5"]) == [*finite.values(), 1000.5]


def test_names_of_months_are_put_in_order_as_dates_read_them():
    assert month_order(["Mar", "Jan"])[:4] == ["Jan", "feb", "Mar", "apr"]
    assert month_order(["Oktober", "März", "Mai"])[2:5] == ["März", "april", "Mai"]
    assert month_order(["Marketing", "Decor"]) is None
    assert month_order(["Jan", "January"]) is None
