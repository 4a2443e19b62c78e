"""The ways people write that a value is missing."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.table import flags, matches
from nearkin.table.text_bytes import starts_with_any

_SPREADSHEET_ERRORS = "#n/a #na #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #nv"
_ANYWHERE = frozenset(
    ["", *f"na n/a n.a. <na> nan nat null (null) \\n ? {_SPREADSHEET_ERRORS}".split()]
)
_SUSPECTS = pa.array(_ANYWHERE, pa.large_string())
# Among words these may be real levels: a veneer of `None`, a rhesus factor of `-`.
_ZERO_WORDS = frozenset(["none", "nil"])
_AMONG_VALUES = (
    _ANYWHERE
    | _ZERO_WORDS
    | {
        *("missing", "unknown", "not available", "no data", "(blank)", "undefined"),
        *("n.a", "n/d", "n.d.", "k.a.", "-nan"),
    }
)
_NO_VALUE = r"[-–—.*_/#?]+|0+[-/.]0+[-/.]0+(?:[ T][0:.]+)?"  # punctuation, or a date of zeros
# The spellings that are worth looking for before a whole column is cast at once.
_USUAL_GAPS = pa.array(
    {form for gap in _AMONG_VALUES - _ZERO_WORDS for form in (gap, gap.upper(), gap.title())}
    | {"NaN", "-", "."},
    pa.large_string(),
)
# What those start with, in any letter case. Looking at that is far sooner than hashing each cell.
_INITIALS = "".join(gap[:1] + gap[:1].upper() for gap in _AMONG_VALUES) + "\0-."
_REGIONS = frozenset(["EMEA", "APAC", "LATAM", "EU"])


def is_value_gap(cell: str) -> bool:
    """Whether a cell among numbers or dates says that there is no value."""
    return cell.lower() in _AMONG_VALUES or bool(re.fullmatch(_NO_VALUE, cell))


def is_zero_word(cell: str) -> bool:
    """Whether a cell is `None` or the like: mostly a gap, but among `1`, `2` and `3` a count."""
    return cell.lower() in _ZERO_WORDS


def value_gaps(trimmed: pa.Array) -> NDArray[np.bool_]:
    """`is_value_gap` for each cell. A null is a gap."""
    words = pa.array([*_AMONG_VALUES, None], pa.large_string())
    return flags(pc.is_in(pc.ascii_lower(trimmed), words)) | matches(trimmed, _NO_VALUE)


def without_usual_gaps(trimmed: pa.Array) -> pa.Array:
    """The cells with nulls for the usual spellings of a gap among values."""
    gaps = starts_with_any(trimmed, _INITIALS)
    gaps[gaps] = flags(pc.is_in(trimmed.filter(gaps), _USUAL_GAPS))
    return pc.if_else(gaps, None, trimmed) if gaps.any() else trimmed


def is_gap_word(text: str) -> bool:
    """Whether a cell among words usually means a gap. `Na` is sodium and `Nan` a name."""
    word = text.strip()
    return word.lower() in _ANYWHERE and word not in ("Na", "Nan")


def without_gaps(trimmed: pa.Array) -> pa.Array:
    """A column of words with nulls for its gaps."""
    suspects = trimmed.filter(starts_with_any(trimmed, _INITIALS))
    words = suspects.filter(pc.is_in(pc.ascii_lower(suspects), _SUSPECTS)).unique().to_pylist()
    if {"NA", "na"} & {*words}:  # the other words tell whether that is a code
        words = trimmed.unique().drop_null().to_pylist()
    gaps = pa.array(gap_words(words), trimmed.type)
    return pc.if_else(pc.is_in(trimmed, gaps), None, trimmed) if len(gaps) else trimmed


def gap_words(words: Collection[str]) -> set[str]:
    """Which of a column's distinct words mean a gap. `NA` among country codes is Namibia."""
    gaps = {word for word in words if is_gap_word(word)}
    doubtful = {word for word in gaps if word.strip() in ("NA", "na")}
    if not doubtful:
        return gaps
    others = {word.strip() for word in words if word not in gaps}
    return gaps - {word for word in doubtful if _is_code_among(word.strip(), others)}


def _is_code_among(code: str, others: set[str]) -> bool:
    alike = {w.upper() for w in others if w.isalpha() and w.isupper() == code.isupper()}
    pairs = [w for w in others if len(w) == 2 and w.upper() in alike and not w.istitle()]
    answers = alike <= {"NO", "SI", "SÍ", "JA", "OK", "KO"}
    return bool(alike & _REGIONS) or (len(pairs) > len(others) / 2 and not answers)
