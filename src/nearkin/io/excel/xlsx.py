"""What calamine does not tell of a sheet in an xlsx file, found in the sheet's own XML."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.table.source import Source
from nearkin.table.text import quoted

UNSAVED = object()  # stands for a formula that was never calculated
Patches = dict[tuple[int, int], Any]  # by row and column, from 0

_FILLED_CELL = re.compile(
    rb""" r=["']([A-Z]{1,7})(\d{1,10})["']([^<>/]*)>\s*(?=<(?:\w+:)?(?:v|is|f)\b)"""
    rb"(<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*)?(?:<(?:\w+:)?v>([^<]*))?"
)
_NUMBER_STYLE = re.compile(rb"""(?!.* t=.[^n]).* s=["'](\d+).*""")
_DAYS_SINCE_YEAR_1 = 693_593


def patches(archive: ZipFile, sheet: str, source: Source) -> Patches:
    """The cells that calamine would misread. A sheet that would fill the memory is refused."""
    settings, (padded, dated) = archive.read("xl/workbook.xml"), _styles(archive)
    epoch = datetime(1904, 1, 1) if _is_set(b"date1904", settings) else datetime(1899, 12, 30)
    height, formulas = 0, defaultdict(list)
    found: Patches = {}
    columns: dict[bytes, int] = {}
    for cells in _filled_cells(archive, sheet):
        height = max([height, *map(int, {cell[1] for cell in cells})])
        columns |= {letters: _position(letters) for letters in {cell[0] for cell in cells}}
        for letters, row, attributes, formula, value in cells:
            if formula and (value or b"str" not in attributes):  # empty text is a saved value
                formulas[columns[letters]].append((int(row) - 1, value))
            if (padded or value[:1] == b"-") and (style := _NUMBER_STYLE.fullmatch(attributes)):
                place = int(row) - 1, columns[letters]
                if style[1] in padded and value.isdigit():
                    found[place] = value.decode().zfill(padded[style[1]])
                elif style[1] in dated and -_DAYS_SINCE_YEAR_1 < float(value or 0) < 0:
                    found[place] = epoch + timedelta(seconds=round(float(value) * 86400))
    width = max(columns.values(), default=0) + 1
    if height * width > limits.HELD_CELLS:  # calamine holds the rectangle around the cells
        raise InputError(
            f"Sheet {quoted(sheet)} of {source.name} spans {height:,} rows and {width:,} columns, "
            f"and the limit is {limits.HELD_CELLS:,} cells. Delete any cell far off the table."
        )
    # Programs that cannot calculate save no value, or 0 throughout with a request to recalculate.
    for column, saved in formulas.items():
        zeros = _is_set(b"fullCalcOnLoad", settings) and all(value == b"0" for _, value in saved)
        found |= {(row, column): UNSAVED for row, value in saved if zeros or not value}
    return found


def _is_set(attribute: bytes, settings: bytes) -> bool:
    return bool(re.search(attribute + rb"""=["'](1|true)""", settings))


def _styles(archive: ZipFile) -> tuple[dict[bytes, int], set[bytes]]:
    """The styles that pad a number with zeros, each with its digits, and those that show a date."""
    if (part := "xl/styles.xml") not in archive.namelist():
        return {}, set()
    codes = dict.fromkeys(["14", "15", "16", "17", "22"], "yyyy")  # the built-in dates
    codes |= {each["numFmtId"]: each["formatCode"] for each in _elements(archive, part, "numFmt")}
    styles = enumerate(_elements(archive, part, "cellXfs/{*}xf"))
    shown = {b"%d" % number: codes.get(style.get("numFmtId", ""), "") for number, style in styles}
    padded = {style: len(code) for style, code in shown.items() if re.fullmatch("00+", code)}
    return padded, {style for style, code in shown.items() if "yy" in code.lower()}


def _filled_cells(archive: ZipFile, sheet: str) -> Iterator[list[tuple[bytes, ...]]]:
    """The letters, row, attributes, formula and value of each cell, some rows at a time."""
    keys = {each["name"]: each["id"] for each in _elements(archive, "xl/workbook.xml", "sheet")}
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")
    target = {link["Id"]: link["Target"] for link in links}[keys[sheet]]
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as part:
        rest = b""
        while block := part.read(2**20):
            rows, _, rest = (rest + block).rpartition(b"row>")
            yield _FILLED_CELL.findall(rows)


def _elements(archive: ZipFile, part: str, path: str) -> list[dict[str, str]]:
    """The attributes of the elements of a small part, without their namespaces."""
    found = ElementTree.fromstring(archive.read(part)).iterfind(f".//{{*}}{path}")
    return [{key.rpartition("}")[2]: value for key, value in each.items()} for each in found]


def _position(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
