"""What calamine does not tell of the sheets in an ods file, found in the file's own XML."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import product
from zipfile import ZipFile

from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.io.excel.details import Cell, Details
from nearkin.table.source import Source

# A tag with its attributes, and what a cell shows if that is digits led by a zero.
_TAG = re.compile(
    rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])((?:[^>\"']++|\"[^\"]*+\"|'[^']*+')*+)"
    rb"(?:>\s*<text:p>(0\d+)</text:p>)?"
)
_ATTRIBUTE = re.compile(rb"""(?:table|office):([\w-]+)=(["'])(.*?)\2""")
_REPEATS = re.compile(rb"""-repeated=["'](\d{1,12})""")
_TELLING = re.compile(rb"percentage|time-value|rows-spanned")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")


def details(archive: ZipFile, source: Source) -> dict[str, Details]:
    """The details of each sheet, by its name. A file that would fill the memory is refused."""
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
            if (held := before + height * width) > limits.HELD_CELLS:
                raise InputError(
                    f"The sheets of {source.name} span {held:,} cells or more, and the limit is "
                    f"{limits.HELD_CELLS:,}. Delete any cell far off the table."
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
