"""What calamine does not tell of a sheet in an xlsx file, found in the sheet's own XML."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from xml.etree import ElementTree
from zipfile import ZipFile

from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.io.excel.details import UNSAVED, Details
from nearkin.table.source import Source
from nearkin.table.text import quoted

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


def details(archive: ZipFile, sheet: str, source: Source) -> Details:
    """The details of one sheet. A sheet that would fill the memory is refused."""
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
    if height * width > limits.HELD_CELLS:  # calamine holds the rectangle around the cells
        raise InputError(
            f"Sheet {quoted(sheet)} of {source.name} spans {height:,} rows and {width:,} columns, "
            f"and the limit is {limits.HELD_CELLS:,} cells. Delete any cell far off the table."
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
