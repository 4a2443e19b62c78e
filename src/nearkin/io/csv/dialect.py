"""The encoding and the separator of a text file."""

import csv
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from typing import BinaryIO

from nearkin.core.errors import InputError
from nearkin.io.csv.records import long_cells, row_reader
from nearkin.io.layout import SAMPLE_ROWS, is_blank, is_values, names_held, usual
from nearkin.table.table import Source
from nearkin.table.text import quoted

_BLOCK = 2**20
_BEYOND_ASCII = re.compile(r'[^\t\r\n",;|]{0,20}[^\0-\x7f][^\t\r\n",;|]{0,20}')
_USUAL = "\t;|,"  # in order of trust: cells often hold commas, and seldom tabs
_RARE = ":~^ "
_TAB_BETWEEN_CELLS = re.compile(r"[^\s,;|] *+\t[ \t]*+[^\s,;|]")
_QUOTED_AND_SPACED = re.compile(r'"[^"]*"( "[^"]*")+\s*')  # a header as R writes it


def detect_encoding(file: BinaryIO, source: Source) -> str:
    """UTF-16, UTF-8 or Windows-1252, by the first stretch of the file that is more than ASCII."""
    marked = json.detect_encoding(file.read(4))  # by a byte order mark, or by zero bytes
    file.seek(0)
    blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
    sample = marked == "utf-8" and next(filterfalse(bytes.isascii, blocks), None)
    file.seek(0)
    if not sample:
        return marked
    from charset_normalizer import from_bytes  # only now: it is slower than reading most files

    fits = from_bytes(
        sample, cp_isolation=["utf_8", "cp1252"], threshold=math.inf, preemptive_behaviour=False
    )
    if any("utf_8" in fit.could_be_from_charset for fit in fits):
        return "utf-8"
    if not fits:
        raise InputError(f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252.", "encoding")
    cell = quoted(next(_BEYOND_ASCII.finditer(str(fits[0])))[0])
    source.note(f"Read {source.name} as cp1252, in which it says {cell}.", "encoding")
    return "cp1252"


def detect_separator(lines: Sequence[str], expected: Sequence[str]) -> str:
    """The separator that reveals the expected names, or else gives the most rows one width."""
    if lines and _QUOTED_AND_SPACED.fullmatch(lines[0]):
        return " "
    # Tabs that stand only beside another separator, or at a line's end, are likelier padding.
    tabs_pad = 2 * sum(bool(_TAB_BETWEEN_CELLS.search(line)) for line in lines) < len(lines)
    likeliest_first = _USUAL[1:] + "\t" if tabs_pad else _USUAL
    best, best_score = ",", (0, 0)
    for separator in likeliest_first + _RARE:
        if separator in _RARE and best_score[1]:
            break
        rows: list[list[str]] = []
        # Under a wrong separator, quotes may fail to pair up.
        with suppress(csv.Error), long_cells():
            rows += islice(filterfalse(is_blank, row_reader(lines, separator)), SAMPLE_ROWS)
        widths = [len(row) for row in [row for row in rows if row[0][:1] != "#"] or rows]
        if max(widths, default=0) < 2:
            continue
        held = max((names_held(row, expected) for row in rows if len(row) > 1), default=0)
        width = usual([width for width in widths if width > 1])
        agreeing = widths.count(width)
        if separator in _RARE:
            unnamed = widths[0] == width - 1 > 2  # a first column of row names
            fits = agreeing + unnamed == len(widths) and (held or is_values(rows[-1]))
        else:
            fits = held or agreeing * 2 > len(widths) - widths.index(width)
        if fits and (held, agreeing) > best_score:
            best, best_score = separator, (held, agreeing)
    return best
