from datetime import UTC, datetime

import pytest

from nearkin import InputError, read_table

HEAD = "% Made up\n\n@RELATION r\n@attribute 'the size' numeric\n"
HEAD += "@attribute city {1, 'New York', \"Malmö, S\", L'Haÿ}\n"


def test_numbers_levels_and_dates(rows_of, saved):
    text = HEAD + '@attribute day date "yyyy-MM-dd"\n@data\n'
    frame = read_table(saved(text + "1.5,'New York',2020-01-02\n% skip\n?,1,?\n2,?,2020-01-03\n"))
    assert rows_of(frame) == [
        ["the size", "city", "day"],
        [1.5, "New York", datetime(2020, 1, 2)],
        [None, "1", None],
        [2, None, datetime(2020, 1, 3)],
    ]
    assert frame["city"].dtype == "category"


@pytest.mark.parametrize("separator", [",", " , ", "\t", ",\t"])
def test_each_cell_has_quotes_of_its_own(saved, separator):
    cells = ["1", "'New York'", '"Malmö, S"', "L'Haÿ", r"'L\'Haÿ',"]
    text = HEAD + "@data\n" + "".join(f"7{separator}{cell}\r\n" for cell in cells)
    assert read_table(saved(text))["city"].tolist() == ["1", "New York", "Malmö, S", *["L'Haÿ"] * 2]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("string", r"'007\n%'", "007\n%"),
        ("DATE % ISO", "2020-01-02T03:04:05", datetime(2020, 1, 2, 3, 4, 5)),
        ("date 'd MMM yy HH:mmZ'", "'2 Jan 20 09:00+0900'", datetime(2020, 1, 2, tzinfo=UTC)),
    ],
)
def test_strings_and_layouts_of_dates(saved, kind, cell, value):
    assert read_table(saved(f"@relation r\n@attribute a {kind}\n@data\n{cell}\n"))["a"][0] == value


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("@data\n1,1\n2,1,3\n", "line 8 has 3 cells, but the file declares 2 attributes"),
        ("@data\n1,1,{0.5}\n", "line 7 has 3 cells"),
        ("@data\n1\n", "line 7 has 1 cell"),
        ("@data\n1,Paris\n", "line 7, column 'city': 'Paris' is not a declared value"),
        ("@data\nx,1\n", "'x' is not a number"),
        ("@data\n1,'New York\n", "line 7: a quote opens"),
        ("@data\n{0 1.5}\n", "sparse rows are not read"),
        ("@attribute bag relational\n", "'relational' attributes are not read"),
        ("@attribute week date yyyy-ww\n", "dates with 'ww' are not read"),
        ("@attribute city real\n@data\n", "repeats the column name"),
        ("1,1\n", "line 6 is not an attribute"),
        ("", "no @data line"),
    ],
)
def test_refusals(saved, rest, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(HEAD + rest))
