"""What calamine does not tell of a sheet in an xlsx file, found in the sheet's own XML."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.table.text import quoted

UNSAVED = object()  # stands for a formula that was never calculated
Patches = dict[tuple[int, int], Any]  # by row and column, from 0

_FILLED_CELL = re.compile(
    rb""" r=["']([A-Z]{1,7})(\d{1,10})["']([^<>/]*)>\s*(?=<(?:\w+:)?(?:v|is|f)\b)"""
    rb"(<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*)?(?:<(?:\w+:)?v>([^<]*))?"
)


def patches(archive: ZipFile, sheet: str, file_name: str) -> Patches:
    """The cells that calamine would misread. A sheet that would fill the memory is refused."""
    height, formulas = 0, defaultdict(list)
    columns: dict[bytes, int] = {}
    for cells in _filled_cells(archive, sheet):
        height = max([height, *map(int, {cell[1] for cell in cells})])
        columns |= {letters: _position(letters) for letters in {cell[0] for cell in cells}}
        for letters, row, attributes, formula, value in cells:
            if formula and (value or b"str" not in attributes):  # empty text is a saved value
                formulas[columns[letters]].append((int(row) - 1, value))
    width = max(columns.values(), default=0) + 1
    if height * width > limits.SHEET_CELLS:  # calamine holds the rectangle around the cells
        raise InputError(
            f"Sheet {quoted(sheet)} of {file_name} spans {height:,} rows and {width:,} columns, "
            f"and the limit is {limits.SHEET_CELLS:,} cells. Delete any cell far off the table."
        )
    # Programs that cannot calculate save no value, or 0 throughout with a request to recalculate.
    stale = re.search(rb"""fullCalcOnLoad=["'](1|true)""", archive.read("xl/workbook.xml"))
    found: Patches = {}
    for column, saved in formulas.items():
        zeros = stale and all(value == b"0" for _, value in saved)
        found |= {(row, column): UNSAVED for row, value in saved if zeros or not value}
    return found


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
