"""The encoding and the separator of a text file."""

import codecs
import csv
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from typing import BinaryIO

from nearkin.core.errors import InputError
from nearkin.io.csv.records import row_reader
from nearkin.io.header import SAMPLE_ROWS, is_blank, is_values, names_held, usual
from nearkin.table.source import Source

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BLOCK = 2**20
_CONTROLS_TO_SPACES = bytes.maketrans(b"\a\b\x1a\x1b", b"    ")
_USUAL = "\t;|,"  # in order of trust: cells often hold commas, and seldom tabs
_RARE = ":~^ "


def detect_encoding(file: BinaryIO, source: Source) -> str:
    """The encoding of the first stretch of the file that is more than ASCII."""
    blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
    first = next(blocks, b"")
    telling = first if not first.isascii() else next((b for b in blocks if not b.isascii()), first)
    file.seek(0)
    if telling.isascii() and b"\0" not in telling[:100]:
        return "utf-8"
    import chardet  # only now: it takes longer to load than most files take to read

    sample = telling.translate(_CONTROLS_TO_SPACES)  # these few turn up in real text
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise InputError(f"{source.name} is not text, Parquet or an xlsx workbook.", "encoding")
    encoding = codecs.lookup(found["encoding"]).name
    if not encoding.startswith("utf-8"):
        source.note(f"Read {source.name} as {encoding}.", "encoding")
    return encoding


def detect_separator(lines: Sequence[str], expected: Sequence[str]) -> str:
    """The separator that reveals the expected names, or else gives the most rows one width."""
    best, best_score = ",", (0, 0)
    for separator in _USUAL + _RARE:
        if separator in _RARE and best_score[1]:
            break
        rows: list[list[str]] = []
        # Under a wrong separator, quotes may fail to pair up.
        with suppress(csv.Error), row_reader(lines, separator) as reader:
            rows += islice(filterfalse(is_blank, reader), SAMPLE_ROWS)
        widths = [len(row) for row in rows]
        if max(widths, default=0) < 2:
            continue
        held = max((names_held(row, expected) for row in rows if len(row) > 1), default=0)
        width = usual([width for width in widths if width > 1])
        agreeing = widths.count(width)
        if separator in _RARE:
            fits = agreeing == len(rows) and (held or is_values(rows[-1]))
        else:
            fits = held or agreeing * 2 > len(rows) - widths.index(width)
        if fits and (held, agreeing) > best_score:
            best, best_score = separator, (held, agreeing)
    return best
