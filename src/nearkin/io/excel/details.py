"""Read from a workbook's own XML what the calamine library does not report, for xlsx and ods.

That is which cells are percentages, codes padded with zeros, durations, merged ranges, or formulas
with no saved value. Reading the XML first also lets a sheet that is too large be refused before
calamine loads it.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from itertools import product
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from nearkin.core.errors import InputError
from nearkin.io.source import HELD_CELLS
from nearkin.table.table import Source
from nearkin.table.text import quoted

UNSAVED = object()  # stands for a formula that was never calculated
Cell = tuple[int, int]  # a row and a column, from 0

# xlsx: a cell that has a value or a formula, with its attributes, place, formula and value.
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\b([^<>]*?) r=["']([A-Z]{1,7})(\d{1,10})["']([^<>/]*)>"""
    rb"\s*(?=<(?:\w+:)?(?:v|is|f)\b)"
    rb"(<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*)?(?:<(?:\w+:)?v>([^<]*))?"
)
_NUMBER_STYLE = re.compile(rb"""(?!.* t=.[^n]).* s=["'](\d+).*""")
_DAYS_SINCE_YEAR_1 = 693_593
_LONGEST_DURATION = 10_000  # days; more than that under `h:mm` is a date, shown without its day
# The built-in formats that matter here, each as a code of its sort.
_BUILT_IN = {"0%": [9, 10], "yyyy": [14, 15, 16, 17, 22], "h:mm": [18, 19, 20, 21, 45, 47]}
# Quoted and escaped text, fills, colours and locales: none says what a number is.
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')

# ods: a tag with its attributes, and what a cell shows if that is digits led by a zero.
_TAG = re.compile(
    rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])((?:[^>\"']++|\"[^\"]*+\"|'[^']*+')*+)"
    rb"(?:>\s*<text:p>(0\d+)</text:p>)?"
)
_ATTRIBUTE = re.compile(rb"""(?:table|office):([\w-]+)=(["'])(.*?)\2""")
_REPEATS = re.compile(rb"""-repeated=["'](\d{1,12})""")
_TELLING = re.compile(rb"percentage|time-value|rows-spanned")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")


@dataclass
class Details:
    """The cells of one sheet that need more than calamine's value."""

    values: dict[Cell, Any] = field(default_factory=dict)  # in place of those that it misreads
    percents: set[Cell] = field(default_factory=set)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # the corners of each range


def xlsx_details(archive: ZipFile, sheet: str, source: Source) -> Details:
    """The details of one sheet of an xlsx file. A sheet that would fill the memory is refused."""
    settings, codes = archive.read("xl/workbook.xml"), _format_codes(archive)
    epoch = datetime(1904, 1, 1) if _is_set(b"date1904", settings) else datetime(1899, 12, 30)

    @cache
    def shown_as(attributes: bytes) -> tuple[str, int]:
        style = _NUMBER_STYLE.fullmatch(attributes)
        return _sort_of(codes.get(style[1], "") if style else "")

    found, height, formulas = Details(), 0, defaultdict(list)
    columns: dict[bytes, int] = {}
    for cells in _filled_cells(archive, sheet):
        height = max([height, *map(int, {cell[1] for cell in cells})])
        columns |= {letters: _position(letters) for letters in {cell[0] for cell in cells}}
        for letters, row, attributes, formula, value in cells:
            if formula and (value or b"str" not in attributes):  # empty text is a saved value
                formulas[columns[letters]].append((int(row) - 1, value))
            sort, digits = shown_as(attributes)
            if not (sort and value):
                continue
            place, number = (int(row) - 1, columns[letters]), float(value)
            if sort == "percent":
                found.percents.add(place)
            elif sort == "padded" and number.is_integer() and number >= 0:
                found.values[place] = f"{number:0{digits}.0f}"
            elif sort == "date" and -_DAYS_SINCE_YEAR_1 < number < 0:
                found.values[place] = epoch + timedelta(seconds=round(number * 86400))
            elif sort == "time" and abs(number) < _LONGEST_DURATION and not 0 <= number < 1:
                found.values[place] = timedelta(milliseconds=round(number * 86_400_000))
    width = max(columns.values(), default=0) + 1
    if height * width > HELD_CELLS:  # calamine holds the rectangle around the cells
        raise InputError(
            f"Sheet {quoted(sheet)} of {source.name} spans {height:,} rows and {width:,} columns, "
            f"and the limit is {HELD_CELLS:,} cells. Delete any cell far off the table."
        )
    # Programs that cannot calculate save no value, or 0 throughout with a request to recalculate.
    for column, saved in formulas.items():
        zeros = _is_set(b"fullCalcOnLoad", settings) and all(value == b"0" for _, value in saved)
        found.values |= {(row, column): UNSAVED for row, value in saved if zeros or not value}
    return found


def _is_set(attribute: bytes, settings: bytes) -> bool:
    return bool(re.search(attribute + rb"""=["'](1|true)""", settings))


def _format_codes(archive: ZipFile) -> dict[bytes, str]:
    """The code of the number format of each style."""
    if (part := "xl/styles.xml") not in archive.namelist():
        return {}
    codes = {str(number): code for code, numbers in _BUILT_IN.items() for number in numbers}
    custom = _elements(archive, part, "numFmts/{*}numFmt")
    codes |= {each["numFmtId"]: each["formatCode"] for each in custom}
    styles = enumerate(_elements(archive, part, "cellXfs/{*}xf"))
    return {b"%d" % number: codes.get(style.get("numFmtId", ""), "") for number, style in styles}


def _sort_of(code: str) -> tuple[str, int]:
    """Whether a format shows a percent, a date, a time or a code padded to so many digits."""
    bare = _DECORATION.sub("", code).lower()
    if "%" in bare:
        return "percent", 0
    if re.search(r"y|d\W*m|m\W*d", bare):
        return "date", 0
    if re.search(r"h\W*m|m\W*s", bare):
        return "time", 0
    is_padded = re.fullmatch(r"0[-0 ]*0(;@)?", bare)  # as in 00000-0000
    return ("padded", bare.count("0")) if is_padded else ("", 0)


def _filled_cells(archive: ZipFile, sheet: str) -> Iterator[list[tuple[bytes, ...]]]:
    """The letters, row, attributes, formula and value of each cell, some rows at a time."""
    keys = {each["name"]: each["id"] for each in _elements(archive, "xl/workbook.xml", "sheet")}
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    target = {link["Id"]: link["Target"] for link in links}[keys[sheet]]
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as part:
        rest = b""
        while block := part.read(2**20):
            rows, _, rest = (rest + block).rpartition(b"row>")
            yield [
                (letters, row, before + after, formula, value)
                for before, letters, row, after, formula, value in _FILLED_CELL.findall(rows)
            ]


def _elements(archive: ZipFile, part: str, path: str) -> list[dict[str, str]]:
    """The attributes of the elements of a small part, without their namespaces."""
    found = ElementTree.fromstring(archive.read(part)).iterfind(f".//{{*}}{path}")
    return [{key.rpartition("}")[2]: value for key, value in each.items()} for each in found]


def _position(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def ods_details(archive: ZipFile, source: Source) -> dict[str, Details]:
    """The details of each sheet of an ods file. One that would fill the memory is refused."""
    # As a list, so that the extent is checked before any repeated cell is spelled out.
    telling = list(_telling_cells(archive, source))
    sheets: dict[str, Details] = defaultdict(Details)
    for name, cells, attributes, padded in telling:
        sheet, kind = sheets[name], attributes.get("value-type")
        spanned = int(attributes.get("number-rows-spanned", 1))
        duration = _duration(attributes.get("time-value", ""))
        for row, column in cells:
            if spanned > 1:
                sheet.merged.append(((row, column), (row + spanned - 1, column)))
            if kind == "percentage":
                sheet.percents.add((row, column))
            elif kind == "float" and padded and float(attributes["value"]) == float(padded):
                sheet.values[row, column] = padded
            elif duration is not None:
                sheet.values[row, column] = duration
    return sheets


def _telling_cells(
    archive: ZipFile, source: Source
) -> Iterator[tuple[str, Iterator[Cell], dict[str, str], str]]:
    """The sheet, places, attributes and zero-led digits of each run of cells that has details."""
    name, rows = "", range(0)
    before = column = height = width = 0
    for found in _TAG.finditer(archive.read("content.xml")):
        tag, attributes, padded = found.groups(b"")
        count = int(repeats[1]) if (repeats := _REPEATS.search(attributes)) else 1
        if tag == b"table":
            name, rows = _attributes(attributes).get("name", ""), range(0)
            before, height, width = before + height * width, 0, 0
        elif tag == b"table-row":
            rows, column = range(rows.stop, rows.stop + count), 0
        else:
            column += count
            if b"value" not in attributes and b"formula" not in attributes:
                continue
            height, width = rows.stop, max(width, column)
            # calamine holds each sheet as the rectangle around its cells.
            if (held := before + height * width) > HELD_CELLS:
                raise InputError(
                    f"The sheets of {source.name} span {held:,} cells or more, and the limit is "
                    f"{HELD_CELLS:,}. Delete any cell far off the table."
                )
            if padded or _TELLING.search(attributes):
                cells = product(rows, range(column - count, column))
                yield name, cells, _attributes(attributes), padded.decode()


def _attributes(text: bytes) -> dict[str, str]:
    found = _ATTRIBUTE.findall(text)
    return {name.decode(): html.unescape(value.decode()) for name, _, value in found}


def _duration(text: str) -> timedelta | None:
    """The value of a time cell, unless it is a time of day: calamine reads only those."""
    if not (found := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    length = timedelta(days, seconds, minutes=minutes, hours=hours)
    return -length if found[1] else length if length.days else None
