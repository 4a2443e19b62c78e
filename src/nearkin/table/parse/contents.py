"""Decide whether a column holds numbers, dates, times or labels.

A column of values may have some cells that are none. One that recurs, such as `N.V.` among years,
is *odd* and keeps a meaning of its own. One that does not recur is a *slip*, such as a typo, and
becomes a gap. With too many of either, the column holds labels.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.names import is_named_like_a_code, is_named_like_time, words_of
from nearkin.table.parse.dates import (
    DATES,
    DURATIONS,
    POSIX_LAST_YEAR,
    SERIAL_RANGE,
    dates_until,
    likely_last_year,
    years_of,
)
from nearkin.table.parse.gaps import is_zero_word, value_gaps, without_usual_gaps
from nearkin.table.parse.notation import BARE, Notation, Parsed, parse, read_cells
from nearkin.table.parse.numbers import (
    MOST_DIGITS,
    NUMBERS,
    are_whole,
    is_bound,
    is_short_unit,
    meaning,
    shared_unit,
)
from nearkin.table.table import Column, distinct, matches, strings, tally
from nearkin.table.text import fold, quoted
from nearkin.table.text_bytes import starts_with_any

_SAMPLE = 300  # distinct cells, by which the notation is chosen
_FEW_VALUES = 20  # so few distinct numbers may just as well be levels
_MOST_WORDS = 10
_MOST_SLIPS = 3  # with more words that occur only once, they are not typos
_NO_VALUES = Parsed.bare(np.empty(0))
_LONG_CODES = f"codes of more than {MOST_DIGITS} digits"
_BIRTHS = frozenset(["birth", "birthdate", "birthday", "born", "dob"])


@dataclass(frozen=True)
class Contents:
    """What a column holds: its parsed values, or a `remark` on why it is read as labels."""

    notation: Notation | None = None
    parsed: Parsed = _NO_VALUES
    unit: str = ""
    odd: tuple[str, ...] = ()  # the forms that are neither a gap nor a value in that unit
    slips: tuple[str, ...] = ()  # further such forms, which are too rare to mean anything
    remark: str = ""
    last_year: int = POSIX_LAST_YEAR  # the latest that two digits mean in a date

    @property
    def holds(self) -> str:
        """number, date, time or text."""
        return self.notation.noun if self.notation else "text"

    def odd_rows(self) -> NDArray[np.bool_]:
        """Which rows are in one of the `odd` forms."""
        return self.parsed.having(set(self.odd).__contains__)

    def slipped_rows(self) -> NDArray[np.bool_]:
        """Which rows are `slips`, and so gaps."""
        return self.parsed.having(set(self.slips).__contains__)

    def without_words(self) -> "Contents":
        """The contents in which every odd cell is a slip, except that a bound is its number."""
        slips = (form for form in self.odd if not is_bound(form, self.unit))
        return replace(self, odd=(), slips=(*self.slips, *slips))


def read_as(column: Column, notation: Notation) -> Contents:
    """The contents of a column that is taken to be in a notation."""
    parsed = parse(column, notation)
    unit = shared_unit(parsed) if notation is NUMBERS else ""
    odd = [
        form
        for form in parsed.forms
        if BARE not in form or (notation is NUMBERS and meaning(form) not in ("", meaning(unit)))
    ]
    if notation is not NUMBERS or not _counts_none(parsed):
        odd = [form for form in odd if not is_zero_word(form)]
    contents = Contents(notation, parsed, unit, tuple(sorted(odd)))
    return _in_its_century(column, contents) if notation is DATES else contents


def read_contents(column: Column) -> Contents:
    """Infer what a column holds, and sort its other cells into odd ones and slips."""
    notation = likely_notation(column) if column.declared is None else None
    if notation is None:
        return Contents()
    contents = read_as(column, notation)
    if notation is NUMBERS and (remark := _why_codes(column, contents)):
        return Contents(remark=remark)
    if not contents.odd:
        return contents
    rows: Counter[str] = Counter()
    for form in contents.odd:
        rows[fold(form)] += contents.parsed.rows[form]
    labels = Contents(remark=f"{notation.noun}s mixed with text")
    if notation is NUMBERS and is_named_like_a_code(column.name):
        return labels
    if _are_labels(contents, rows):
        if rows.total() <= len(column) / 5:
            column.remark(contents.odd_rows(), "makes that column one of labels", "kind")
        return labels
    lone = replace(contents, odd=tuple(form for form in contents.odd if rows[fold(form)] == 1))
    words = tuple(form for form in contents.odd if rows[fold(form)] > 1)
    return replace(lone.without_words(), odd=words)


def _counts_none(parsed: Parsed) -> bool:
    """Whether the word `None` means zero: it recurs among a few amounts that are all above 0."""
    if sum(rows for form, rows in parsed.rows.items() if is_zero_word(form)) < 2:
        return False
    values = parsed.values[~np.isnan(parsed.values)]
    few = len(np.unique(values)) <= min(_MOST_WORDS, len(values) / 2)
    return bool(few and values.min(initial=1) > 0)


def _in_its_century(column: Column, contents: Contents) -> Contents:
    """Dates with two-digit years in the hundred years that suit the column."""
    years = years_of(contents.parsed.values)
    last_year = likely_last_year(years, not _BIRTHS.isdisjoint(words_of(column.name)))
    if last_year < years.max(initial=0):
        earlier = parse(column, dates_until(last_year))
        if (moved := earlier.values < contents.parsed.values).any():
            column.remark(moved, "was read as a date of the 1900s, which suits that column")
            return replace(contents, parsed=earlier, last_year=last_year)
    # A later date that has only two digits of its year should fall among these.
    if len(years) and years[0] < POSIX_LAST_YEAR - 99 and years[-1] < years[0] + 100:
        last_year = int(years[-1] + years[0] + 99) // 2
        return replace(contents, last_year=min(max(last_year, years[-1]), POSIX_LAST_YEAR))
    return replace(contents, last_year=max(last_year, min(years.max(initial=0), POSIX_LAST_YEAR)))


def _are_labels(contents: Contents, words: Counter[str]) -> bool:
    """Whether the odd cells, which are `words` with their rows, make all the cells labels."""
    odd, values = contents.odd_rows(), contents.parsed.values
    share = odd.sum() / (odd | ~np.isnan(values)).sum()
    values = np.unique(values[~odd & ~np.isnan(values)])
    many = len(values) > _FEW_VALUES
    measured = contents.notation is not NUMBERS or bool(contents.unit) or not are_whole(values)
    # These make levels: a last band such as 3+, 1 kg beside 500 g, and codes such as 136A.
    forms = contents.odd
    banded = f"{BARE}+" in forms and not many
    suffixed = any(BARE in form[:-1] for form in forms) and (share > 0.5 or not many)
    coded = not measured and any(re.fullmatch(r"[A-Za-z]*(\d+|\{\})[A-Z]*", form) for form in forms)
    if banded or (words.total() > 1 and (suffixed or coded) and share > 0.005):
        return True
    lone = sum(rows == 1 for rows in words.values())
    if words.total() == 1 or (share <= 0.2 and (many or measured or lone == words.total())):
        return False
    if lone:
        return not (len(words) <= _MOST_SLIPS and (many or measured or share <= 0.005))
    return len(words) > _MOST_WORDS or 2 * len(words) >= len(values)


def likely_notation(column: Column) -> Notation | None:
    """The notation that most of a column's rows, or most of its distinct cells, are written in."""
    if column.holds in ("number", "integer"):
        return DATES if _are_compact_dates(column, column.floats()) else NUMBERS
    if column.holds != "text":
        return {"date": DATES, "duration": DURATIONS, "boolean": None}[column.holds]
    if column.vectors is not None:
        return None
    sample = column.trimmed
    if (head := NUMBERS.cast(sample[:_SAMPLE])) and not np.isnan(head.values).all():
        if _are_compact_dates(column, head.values):
            return DATES
        low, high = SERIAL_RANGE  # further down, such numbers may turn out to be among dates
        if len(sample) <= _SAMPLE or ((head.values < low) | (head.values > high)).any():
            return NUMBERS
    if len(sample) > 10 * _SAMPLE:
        filled = without_usual_gaps(sample).drop_null()
        size = min(len(filled), 10 * _SAMPLE)
        sample = filled.take(np.random.default_rng(0).choice(len(filled), size, replace=False))
    different, positions = distinct(sample)
    present = ~value_gaps(different)
    sample, rows = different.filter(present)[:_SAMPLE], tally(positions, len(different))[present]
    cells, rows = strings(sample), rows[:_SAMPLE]
    if not re.search(r"\d", "".join(cells)):
        return None

    def fits(notation: Notation) -> bool:
        readings, forms = read_cells(sample, notation)
        fitting = ~np.isnan(readings).all(axis=0)
        # Each street's name is no unit of its house numbers.
        fitting &= np.isin(forms, [form for form, _ in Counter(forms[fitting]).most_common(5)])
        return bool(fitting.mean() > 0.5 or 2 * rows[fitting].sum() > rows.sum())

    # 42782 is a date only among dates, and `36 days` is a number of days.
    numerals = matches(sample, r"\d+(?:\.\d+)?")
    if _are_compact_dates(column, sample.filter(numerals).cast(pa.float64()).to_numpy()):
        return DATES
    dated = ~np.isnan(read_cells(sample, DATES)[0]).all(axis=0)
    if (dated & ~matches(sample, r"-?\d+(?:[.,]\d+)?")).mean() > 0.1 and fits(DATES):
        return DATES
    units = {meaning(reading[2]) if (reading := NUMBERS.read(c)) else "0" for c in cells}
    if (len(units) > 1 or re.search(r"\d", "".join(units))) and fits(DURATIONS):
        return DURATIONS
    return NUMBERS if fits(NUMBERS) else None


def _are_compact_dates(column: Column, numbers: NDArray[np.float64]) -> bool:
    """Whether a column, which starts with these numbers, has dates such as 20240131 or 202401.

    Few numbers of that size spell a date, so a handful that all do are no chance.
    """
    first = numbers[~np.isnan(numbers)][:_SAMPLE]
    middle = np.median(first) if len(first) else 0
    by_day = 18_000_000 < middle < 22_000_000
    if not (by_day or 180_000 < middle < 220_000):
        return False
    if not (timed := is_named_like_time(column.name)) and is_named_like_a_code(column.name):
        return False
    cells = column.trimmed.unique().drop_null()
    cells = cells.filter(~value_gaps(cells))
    dated = ~np.isnan(read_cells(cells, DATES)[0][0]) & ~matches(
        cells, r"\d{5}(?:[.,]\d+)?|.?\d{11,}"
    )
    enough = 1 if timed else 3 if by_day else 13  # twelve numbers in a row might be any
    return bool(dated.sum() >= enough and (~dated).sum() <= (dated.sum() > 3) + len(cells) / 20)


def _why_codes(column: Column, contents: Contents) -> str:
    """Why a column that reads as numbers is one of codes; empty if it is not."""
    if column.holds != "text":
        is_long = column.holds == "integer" and (pc.min(column.cells).as_py() or 0) > 2**53
        return _LONG_CODES if is_long else ""
    parsed, cells = contents.parsed, column.trimmed
    if contents.unit and is_named_like_a_code(column.name):
        return "named like a code"
    if not is_short_unit(contents.unit) and np.nanmin(parsed.values) == np.nanmax(parsed.values):
        return "one number, with words after it"
    if not parsed.plain:
        lettered = cells.filter(matches(cells, r"[\d.,]+[A-Za-z]"))
        letters = set(strings(pc.utf8_slice_codeunits(lettered, -1).unique()))
        if letters == {"B"} or (letters & {*"kKMB"} and letters - {*"kKMB"}):
            return f"codes such as {quoted(lettered[0].as_py())}"
        if letters in ({"K"}, {"M"}):  # kelvins and moles are written so too
            times = "thousands" if letters == {"K"} else "millions"
            column.source.note(f"Read {letters.pop()} in column {quoted(column.name)} as {times}.")
    if parsed.punctuation or not are_whole(parsed.values):
        return ""
    lengths = pc.binary_length(cells).fill_null(0).to_numpy()
    padded = starts_with_any(cells, "0") & (lengths > 1)
    if matches(cells.filter(padded), r"0\d+").any():
        return "codes with leading zeros"
    long = matches(cells.filter(lengths > MOST_DIGITS), r"\d+").sum()
    return _LONG_CODES if long * 2 > (~np.isnan(parsed.values)).sum() else ""
