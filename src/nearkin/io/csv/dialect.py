"""The encoding and the separator of a text file."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from nearkin.core.errors import InputError
from nearkin.io.header import is_blank, is_values, names_held, usual

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BLOCK = 2**20
_CONTROLS_TO_SPACES = bytes.maketrans(b"\a\b\x1a\x1b", b"    ")
_USUAL = "\t;|,"  # in order of trust: cells often hold commas, and seldom tabs
_RARE = ":~^ "
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def detect_encoding(file: BinaryIO, name: str) -> str:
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
        raise InputError(
            f"{name} is not text, Parquet or an xlsx workbook. If it is compressed, unpack it; "
            "if it is text, name its encoding with --encoding."
        )
    return codecs.lookup(found["encoding"]).name


def parse(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """The rows of delimited text. A quote may follow the space after a separator."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def declared_separator(first_line: str) -> str | None:
    """The separator in a `sep=;` line, which some exports put first for spreadsheets."""
    return found[1] if (found := _DECLARATION.fullmatch(first_line)) and found[1] != '"' else None


def detect_separator(lines: Sequence[str], expected: Sequence[str]) -> str:
    """The separator that reveals the expected names, or else gives the most rows one width."""
    best, best_score = ",", (0, 0)
    for separator in _USUAL + _RARE:
        if not any(separator in line for line in lines) or (separator in _RARE and best_score[1]):
            continue
        rows = [row for row in _sample(lines, separator) if not is_blank(row)]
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


def _sample(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    try:
        yield from parse(lines, separator)
    except csv.Error:
        return  # under a wrong separator, quotes may fail to pair up
