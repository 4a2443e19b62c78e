"""One small table, saved in hundreds of ways, must always read as the same table."""

import csv
import io
import random
import unicodedata
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from nearkin import read_table
from nearkin.io.files import read_raw
from nearkin.table import Schema

NAMES = ["Café", "opened", "takings", "margin", "seats", "post code", "country", "note"]


def sample_rows():
    draw = random.Random(5)
    notes = ['said "fine", then left', "two\nlines", "a;b", "plain", "[masked]", "=1+1"]
    rows = [
        [
            draw.choice(["Zürich Süd", "São Tomé", "L'Haÿ", "Málaga"]),
            date(2021, 1, 1) + timedelta(days=draw.randrange(900)),
            round(draw.uniform(-3000, 2_000_000), 2),
            round(draw.uniform(0, 60), 1),
            draw.choice([4, 18, 18, 250, 1200, 15000]),
            draw.choice(["01067", "08001", "75001"]),
            draw.choice(["NA", "DE", "FR", "ZA"]),
            draw.choice(notes),
        ]
        for _ in range(24)
    ]
    rows[1][2] = -1234.5
    for row, column in [(2, 1), (5, 2), (7, 3), (9, 4), (11, 0)]:
        rows[row][column] = None
    return rows


ROWS = sample_rows()
CLEAN = pd.DataFrame(ROWS, columns=NAMES).astype({"opened": "datetime64[us]"})


@dataclass(frozen=True)
class Style:
    separator: str = ","
    encoding: str = "utf-8"
    line_end: str = "\n"
    quoting: int = csv.QUOTE_MINIMAL
    marks: str = "."  # decimal, then thousands
    money: str = "{}"
    percent: str = "{}"
    negative: str = "-{}"
    dates: str = "{0:%Y-%m-%d}"
    gap: str = ""
    above: tuple = ()
    padded_above: bool = False
    sep_line: bool = False
    empty_row: tuple | None = None
    trailing: str = ""
    padding: str = "{}"
    final_line_end: bool = True


CHOICES = {
    "separator": [";", "\t", "|"],
    "encoding": ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"],
    "line_end": ["\r\n", "\r", "\r\r\n"],
    "quoting": [csv.QUOTE_ALL],
    "marks": [",", ".,", ",.", ", ", ",\u00a0", ".'"],
    "money": ["${}", "{} €", "€ {}", "£{}", "CHF {}", "R$ {}", "{}\u00a0EUR"],
    "percent": ["{}%", "{} %"],
    "negative": ["({})", "–{}"],
    "dates": [
        *("{0:%d/%m/%Y}", "{0:%m/%d/%Y}", "{0:%d.%m.%Y}", "{0:%d.%m.%y}", "{0:%d-%m-%Y}"),
        *("{0.month}/{0.day}/{0:%y}", "{0.day}. {0.month}. {0:%Y}", "{0:%Y/%m/%d}"),
        *("{0:%d-%b-%y}", "{0.day} {0:%B %Y}", "{0:%b} {0.day}, {0:%Y}", "{0:%A, %B %d, %Y}"),
        *("{0:%Y-%m-%d} 00:00:00", "{0:%Y-%m-%d}T00:00:00Z", "{0:%Y-%m-%d}T02:00:00+02:00"),
        *("{0:%m/%d/%Y} 12:00 AM", "{0:%d%b%Y}"),
    ],
    "gap": ["n/a", "N/A", "?", "#N/A", "#DIV/0!", "NULL", "NaN", "NA", " "],
    "above": [
        (["Café takings"],),
        (["Report"], ["Exported:", "2024-01-05"], []),
        (["# made by hand; do not edit"], [], []),
        ([], []),
    ],
    "padded_above": [True],
    "sep_line": [True],
    "empty_row": [(), ("",) * len(NAMES), ("  ",)],
    "trailing": ["all", "data", "header"],
    "padding": [" {}", "{}  ", "\u00a0{} "],
    "final_line_end": [False],
}


def spell_number(value, decimals, unit, style):
    digits = f"{abs(value):,.{decimals}f}".translate({46: style.marks[0], 44: style.marks[1:]})
    return (style.negative if value < 0 else "{}").format(unit.format(digits))


def spell_row(row, style):
    spellers = {
        1: style.dates.format,
        2: lambda value: spell_number(value, 2, style.money, style),
        3: lambda value: spell_number(value, 1, style.percent, style),
        4: lambda value: spell_number(value, 0, "{}", style),
    }
    return [style.gap if v is None else spellers.get(at, str)(v) for at, v in enumerate(row)]


def save_as(style, names=NAMES, rows=ROWS):
    body = [spell_row(row, style) + [""] * (style.trailing in ("all", "data")) for row in rows]
    body = [names + [""] * (style.trailing in ("all", "header")), *body]
    body = [[cell and style.padding.format(cell) for cell in row] for row in body]
    if style.empty_row is not None:
        body = [*body[:6], style.empty_row, *body[6:], style.empty_row]
    above = [row + [""] * (len(names) - len(row)) * style.padded_above for row in style.above]
    text = io.StringIO()
    text.write(f"sep={style.separator}{style.line_end}" * style.sep_line)
    for row in above + body:
        line = io.StringIO()
        csv.writer(line, delimiter=style.separator, quoting=style.quoting).writerow(row)
        text.write(line.getvalue()[:-2] + style.line_end)
    whole = text.getvalue()
    return (whole if style.final_line_end else whole.rstrip("\r\n")).encode(style.encoding)


def mixed_style(seed):
    draw = random.Random(seed)
    return Style(**{key: draw.choice(CHOICES[key]) for key in CHOICES if draw.random() < 0.45})


SINGLES = [replace(Style(), **{key: value}) for key in CHOICES for value in CHOICES[key]]


@pytest.mark.parametrize("style", [Style(), *SINGLES, *map(mixed_style, range(150))])
def test_any_way_of_saving_reads_as_the_clean_table(saved, style):
    frame = read_table(saved(save_as(style)))
    if frame["opened"].dt.tz is not None:
        frame["opened"] = frame["opened"].dt.tz_convert(None)
    pd.testing.assert_frame_equal(frame, CLEAN, check_exact=True)


@pytest.fixture(scope="module")
def schema():
    return Schema.infer(CLEAN)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_one_row_saved_any_way_encodes_as_it_did_in_training(saved, schema, seed):
    draw, style = random.Random(seed), mixed_style(seed)
    at = draw.choice([at for at, row in enumerate(ROWS) if row[1] and row[1].day > 12])
    names = [draw.choice([str.upper, str.title, str])(name) for name in NAMES]
    names = [name.replace(" ", draw.choice(["_", "  ", ""])) for name in names]
    row = [cell.upper() if isinstance(cell, str) else cell for cell in ROWS[at]]
    if style.encoding != "cp1252":
        names[0] = unicodedata.normalize("NFD", names[0])
        row[0] = row[0] and unicodedata.normalize("NFD", row[0])
    table = read_raw(saved(save_as(style, names, [row])), expected=schema.names)
    np.testing.assert_array_equal(schema.encode(table)[0], schema.encode(CLEAN)[at])


@pytest.mark.parametrize("above", [(), *CHOICES["above"]])
@pytest.mark.parametrize("left", [0, 2])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_workbook_reads_as_the_clean_table(tmp_path, above, left, as_text):
    book = openpyxl.Workbook()
    rows = [spell_row(row, Style(marks=",.", gap="n/a")) if as_text else row for row in ROWS]
    for row in [*above, NAMES, *rows[:4], [], *rows[4:]]:
        book.active.append([None] * left + list(row))
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(tmp_path / "book.xlsx")
    pd.testing.assert_frame_equal(read_table(tmp_path / "book.xlsx"), CLEAN, check_exact=True)


def test_parquet_reads_as_the_clean_table_under_any_name(tmp_path):
    CLEAN.set_index(np.arange(len(CLEAN)) ** 2).to_parquet(tmp_path / "no extension")
    pd.testing.assert_frame_equal(read_table(tmp_path / "no extension"), CLEAN, check_exact=True)
