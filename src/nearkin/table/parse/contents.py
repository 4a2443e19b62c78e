"""Whether a column holds numbers, dates, times or labels."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import Column, distinct, flags, matches, strings, tally
from nearkin.table.names import is_named_like_a_code
from nearkin.table.parse.dates import DATES, DURATIONS
from nearkin.table.parse.gaps import USUAL_GAPS, value_gaps
from nearkin.table.parse.notation import BARE, Notation, Parsed, parse, read_cells
from nearkin.table.parse.numbers import MOST_DIGITS, NUMBERS, are_whole
from nearkin.table.parse.units import is_short_unit, meaning, shared_unit
from nearkin.table.text import fold, quoted

_SAMPLE = 300  # distinct cells, by which the notation is chosen
_FEW_VALUES = 20  # so few can as well be levels
_MOST_WORDS = 10
_MOST_SLIPS = 3  # more lone words than these are a habit of the column, not typos
_NO_VALUES = Parsed.bare(np.empty(0))
_LONG_CODES = f"codes of more than {MOST_DIGITS} digits"
_REMEDIES = {
    "kind": "Correct it, or give the column's kind: then such cells are gaps, or all are labels.",
    "task": "Correct it, or ask for classification.",
}


@dataclass(frozen=True)
class Contents:
    """A column's values, or why cells that look like values are labels."""

    notation: Notation | None = None
    parsed: Parsed = _NO_VALUES
    unit: str = ""
    odd: tuple[str, ...] = ()  # the forms that are neither a gap nor a value in that unit
    remark: str = ""

    @property
    def holds(self) -> str:
        """number, date, time or text."""
        return self.notation.noun if self.notation else "text"

    def odd_rows(self) -> NDArray[np.bool_]:
        """Which rows are in one of the `odd` forms."""
        return self.parsed.having(set(self.odd).__contains__)


def read_as(column: Column, notation: Notation) -> Contents:
    """The contents of a column that is taken to be in a notation."""
    parsed = parse(column, notation)
    unit = shared_unit(parsed) if notation is NUMBERS else ""
    odd = [
        form
        for form in parsed.forms
        if BARE not in form or (notation is NUMBERS and meaning(form) not in ("", meaning(unit)))
    ]
    return Contents(notation, parsed, unit, tuple(sorted(odd)))


def read_contents(column: Column, remedy: str = "kind") -> Contents:
    """Tell what a column holds. An odd cell among values recurs, or else it is refused."""
    notation = likely_notation(column) if column.declared is None else None
    if notation is None:
        return Contents()
    contents = read_as(column, notation)
    if notation is NUMBERS and (remark := _why_codes(column, contents)):
        return Contents(remark=remark)
    if not contents.odd:
        return contents
    labels = Contents(remark=f"{notation.noun}s mixed with text")
    if is_named_like_a_code(column.name):
        return labels
    odd = contents.odd_rows()
    share = odd.sum() / (odd | ~np.isnan(contents.parsed.values)).sum()
    slips = _slips(contents, notation, np.unique(contents.parsed.values[~odd]), share)
    if slips is None:
        if share <= 0.2 and remedy == "kind":
            fault = f"makes that column one of labels: {labels.remark}."
            column.source.note(str(column.refuse(int(odd.argmax()), fault)), remedy)
        return labels
    if not slips:
        return contents
    slipped = contents.parsed.having(slips.__contains__)
    more = f", and is the first of {slipped.sum():,} such cells" if slipped.sum() > 1 else ""
    fault = f"is not a {notation.noun} like the rest of that column{more}. {_REMEDIES[remedy]}"
    raise column.refuse(int(slipped.argmax()), fault, remedy)


def _slips(
    contents: Contents, notation: Notation, values: NDArray[np.float64], share: float
) -> set[str] | None:
    """The odd forms that are mistakes, the others being words; None if all cells are labels.

    `values` are the different values of the other cells, and `share` the odd part of the rows.
    """
    odd, n_values = contents.odd, int((~np.isnan(values)).sum())
    if in_other_convention := {form for form in odd if BARE not in form and notation.read(form)}:
        return in_other_convention
    words: Counter[str] = Counter()
    for form in odd:
        words[fold(form)] += contents.parsed.rows[form]
    many = n_values > _FEW_VALUES
    measured = notation is not NUMBERS or bool(contents.unit) or not are_whole(values)
    # These make levels: a last band such as 3+, 1 kg beside 500 g, and codes such as 136A.
    banded = f"{BARE}+" in odd and not many
    suffixed = any(BARE in form[:-1] for form in odd) and (share > 0.5 or not many)
    coded = not measured and any(re.fullmatch(r"[A-Z]*(\d+|\{\})[A-Z]*", form) for form in odd)
    if banded or (words.total() > 1 and (suffixed or coded)):
        return None
    lone = {form for form in odd if words[fold(form)] == 1}
    if 0 < len(lone) <= _MOST_SLIPS:
        rare = words.total() == 1 or share <= 0.005 or many or measured
        refused = rare and (len(words) <= _MOST_SLIPS or (measured and share <= 0.1))
        return lone if refused and notation is not DURATIONS else None
    few_words = not lone and len(words) <= _MOST_WORDS
    return (
        set() if 2 * len(words) < n_values and (few_words or (measured and share <= 0.1)) else None
    )


def likely_notation(column: Column) -> Notation | None:
    """The notation that most of a column's rows, or most of its distinct cells, are written in."""
    if column.holds != "text":
        return {"date": DATES, "duration": DURATIONS, "boolean": None}.get(column.holds, NUMBERS)
    sample = column.trimmed
    if (head := NUMBERS.cast(sample[:_SAMPLE])) and not np.isnan(head.values).all():
        return NUMBERS
    if len(sample) > 10 * _SAMPLE:
        filled = np.flatnonzero(~flags(pc.is_in(sample, USUAL_GAPS)))
        size = min(len(filled), 10 * _SAMPLE)
        sample = sample.take(np.random.default_rng(0).choice(filled, size, replace=False))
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

    # 20240131 is a number unless the user says otherwise, and so is `36 days`.
    if not all(map(str.isdecimal, cells)) and fits(DATES):
        return DATES
    units = {meaning(reading[2]) if (reading := NUMBERS.read(c)) else "0" for c in cells}
    if (len(units) > 1 or re.search(r"\d", "".join(units))) and fits(DURATIONS):
        return DURATIONS
    return NUMBERS if fits(NUMBERS) else None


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
    if matches(cells.filter(flags(pc.starts_with(cells, "0")) & (lengths > 1)), r"0\d+").any():
        return "codes with leading zeros"
    long = matches(cells.filter(lengths > MOST_DIGITS), r"\d+").sum()
    return _LONG_CODES if long * 2 > (~np.isnan(parsed.values)).sum() else ""
