"""Weka's ARFF files: a declaration of each attribute, and then dense rows."""

import io
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.display import counted, printable
from nearkin.core.errors import InputError
from nearkin.io.csv.dialect import detect_encoding
from nearkin.io.layout import check_names
from nearkin.io.source import Block, FileSource
from nearkin.table.text import quoted

# The csv module takes one sort of quotes, and ARFF has two.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""({_QUOTED}|(?!['"])[^,\t]*+) *+(?:\s*+,|\t)\s*+""")
_ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*({_QUOTED}|[^%]*)"
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
# Java's letters in a date's format, and Python's.
_DATE_CODES = {"yy": "%y", "y+": "%Y", "MM?": "%m", "MMM": "%b", "M+": "%B", "d+": "%d"}
_DATE_CODES |= {"H+": "%H", "h+": "%I", "m+": "%M", "s+": "%S", "SSS": "%f", "a": "%p"}
_DATE_CODES |= {"Z+|X+": "%z"}


class _Attribute(NamedTuple):
    """A declared column of an ARFF file, with the function that parses its cells."""

    name: str
    expects: str  # what its cells are, for a message
    value: Callable[[str], Any]  # raises ValueError or KeyError for any other cell
    type: pa.DataType
    is_nominal: bool = False


def read(file: BinaryIO, source: FileSource) -> Iterator[Block]:
    """Numbers, dates, strings, and nominal attributes as categories."""
    source.row_word = "line"
    lines = _lines(file, source)
    attributes = []
    for place, line in lines:
        if line.lower().startswith("@data"):
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_attribute(line, source.where(place)))
    else:
        raise InputError(f"{source.name} is an ARFF file with no @data line. Is it cut short?")
    check_names([attribute.name for attribute in attributes], source)
    rows = {place: _row(line, attributes, source.where(place)) for place, line in lines}
    columns = {}
    for at, attribute in enumerate(attributes):
        cells = pa.array([row[at] for row in rows.values()], attribute.type)
        columns[attribute.name] = cells.dictionary_encode() if attribute.is_nominal else cells
    yield pa.table(columns), np.array(list(rows), np.int64)


def _lines(file: BinaryIO, source: FileSource) -> Iterator[tuple[int, str]]:
    """The lines that are neither empty nor comments, each with its number."""
    encoding = source.options.encoding or detect_encoding(file, source)
    try:
        text = file.read().decode(encoding).lstrip("\ufeff")
    except UnicodeError:
        raise InputError(f"{source.name} is not {encoding} text.", "encoding") from None
    for place, line in enumerate(map(str.strip, io.StringIO(text, newline=None)), 1):
        if line and not line.startswith("%"):
            yield place, line


def _attribute(line: str, where: str) -> _Attribute:
    if not (found := _ATTRIBUTE.match(line)):
        raise InputError(f"{where} is not an attribute of an ARFF file: {quoted(line)}.")
    name, kind = _unquoted(found[1]), found[2].lower()
    if kind.startswith("{"):
        levels = {level: level for level in _cells(found[2][1:-1].strip(), where)}
        return _Attribute(name, "a declared value", levels.__getitem__, pa.string(), True)
    if kind in ("numeric", "real", "integer", "int"):
        return _Attribute(name, "a number", float, pa.float64())
    if kind == "string":
        return _Attribute(name, "text", str, pa.string())
    if kind == "date":
        written = _unquoted(found[3].strip()) or _ISO_DATE
        layout = _date_layout(written, where)
        return _Attribute(
            name,
            f"a date like {printable(written)}",
            lambda cell: datetime.strptime(cell, layout),
            pa.timestamp("us", "UTC" if "%z" in layout else None),
        )
    raise InputError(f"{where}: ARFF's {quoted(kind)} attributes are not read. Save it as CSV.")


def _date_layout(written: str, where: str) -> str:
    """Java's format of a date as one for `strptime`."""

    def translated(found: re.Match[str]) -> str:
        if found[1] is not None:
            return found[1]
        for letters, code in _DATE_CODES.items():
            if re.fullmatch(letters, found[0]):
                return code
        raise InputError(
            f"{where}: ARFF dates with {quoted(found[0])} are not read. Save it as CSV."
        )

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translated, written)


def _row(line: str, attributes: list[_Attribute], where: str) -> list[Any]:
    if line.startswith("{"):
        raise InputError(f"{where}: ARFF's sparse rows are not read. Save it as CSV.")
    cells, values = _cells(line, where), []
    if len(cells) < len(attributes) or any(cells[len(attributes) :]):
        raise InputError(
            f"{where} has {counted(len(cells), 'cell')}, but the file declares "
            f"{counted(len(attributes), 'attribute')}: {quoted(line)}. Correct the row."
        )
    for attribute, cell in zip(attributes, cells, strict=False):
        try:
            values.append(None if cell in ("?", "") else attribute.value(cell))
        except (ValueError, KeyError, re.error):  # the last, for a layout that repeats a part
            raise InputError(
                f"{where}, column {quoted(attribute.name)}: {quoted(cell)} is not "
                f"{attribute.expects}. Correct it, or write ? for a gap."
            ) from None
    return values


def _cells(line: str, where: str) -> list[str]:
    """The cells between commas or tabs."""
    cells, line, end = [], f"{line},", 0
    while end < len(line):
        if not (found := _CELL.match(line, end)):
            raise InputError(f"{where}: a quote opens and does not close at the end of its cell.")
        cells.append(_unquoted(found[1].rstrip()))
        end = found.end()
    return cells


def _unquoted(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])
