"""The levels of a category: which spellings are one level, and which level a cell means."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core.display import counted
from nearkin.table.column import Column, spelled, tally
from nearkin.table.parse.gaps import gap_words, is_gap_word
from nearkin.table.parse.notation import BARE
from nearkin.table.parse.numbers import NUMBERS
from nearkin.table.text import fold, listed, quoted, tidy

_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "f", "n", "0"], False
)
_CASELESS = frozenset(["m", "f", "y", "n", "t", "no", "ja", "si", "ok"])
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_NUMERAL = re.compile(r"[-+]?\d{1,40}(?:[.,]\d{1,40})?")


def as_level(value: Any) -> Any:
    """A cell as a level, which JSON can hold."""
    return value if isinstance(value, bool | int | float | str) else spelled(value)


def typed_as(level: Any, holds: str) -> Any:
    """A new level in the type that the old ones have, if it can be."""
    if holds == "text":
        return spelled(level)
    if holds == "boolean":
        return level if _truth(level) is None else _truth(level)
    if holds in ("number", "integer") and (number := _numeric(level)) is not None:
        return int(number) if holds == "integer" and number == int(number) else float(number)
    return level


def count_levels(column: Column) -> dict[Any, int]:
    """Each level in its commonest spelling, with its number of rows; sorted, gaps left out."""
    values, positions = column.distinct()
    rows = tally(positions, len(values)).tolist()
    if column.holds != "text":
        return dict(sorted(zip(map(as_level, values), rows, strict=True)))
    gaps, name = gap_words(values), quoted(column.name)
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for value, count in zip(values, rows, strict=True):
        if value not in gaps:
            # A file's padding is no part of a label, but a caller compares with what was passed.
            groups[_caseless(value)][value.strip() if column.source.name else value] += count
    spellings = list(groups.values())
    if _case_tells_apart(groups):
        spellings = [part for group in spellings for part in _by_case(group)]
    if merged := [sorted(group) for group in spellings if len(set(map(_cased, group))) > 1]:
        more = f", and merged {counted(len(merged) - 1, 'more such set')}" * (len(merged) > 1)
        column.source.note(f"Took {listed(min(merged))} in column {name} for one level{more}.")
    if column.source.name is None and (spelled_gaps := sorted(filter(str.strip, gaps))):
        column.source.note(f"Took {listed(spelled_gaps)} in column {name} for a gap.")
    return dict(sorted((_commonest(group), group.total()) for group in spellings))


def is_other_spelling(cell: str, level: Any) -> bool:
    """Whether a cell differs from its level, but only as those that `count_levels` merges do."""
    return cell != level and _caseless(cell) == _caseless(level)


def _commonest(spellings: Counter[str]) -> str:
    return min(spellings, key=lambda spelling: (-spellings[spelling], spelling))


def _by_case(spellings: Counter[str]) -> list[Counter[str]]:
    parts: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, count in spellings.items():
        parts[_cased(spelling)][spelling] = count
    return list(parts.values())


def _case_tells_apart(groups: dict[str, Counter[str]]) -> bool:
    """Whether short codes such as `a` and `A`, or `mW` and `MW`, are both in regular use."""
    if _CASELESS.issuperset(groups):
        return False
    for key, spellings in groups.items():
        if len(spellings) > 1 and len(key) <= 4:
            regular = [p for p in _by_case(spellings) if p.total() >= 0.15 * spellings.total()]
            forms = {_commonest(part) for part in regular}
            sloppy = {key, key.upper(), key.title()}
            if len(forms) > 1 and (len(key) <= 2 or not forms <= sloppy):
                return True
    return False


def _cased(value: Any) -> str:
    text = tidy(spelled(value))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _caseless(value: Any) -> str:
    text = _cased(value).casefold()
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() else text


def _numeric(value: Any) -> Decimal | None:
    text = fold(spelled(value))
    return Decimal(text.replace(",", ".")) if _NUMERAL.fullmatch(text) else None


def _amount(value: Any) -> float | None:
    """The number in `4WD`: all that `read_table` leaves of it in a file with no other level."""
    reading = NUMBERS.read(value) if isinstance(value, str) else None
    return reading[0] if reading and reading[2] != BARE else None


def _truth(value: Any) -> bool | None:
    return _TRUTHS.get(_caseless(value))


class LevelFinder:
    """Finds the code of a cell: NaN for a gap, and the number of levels for an unseen value."""

    def __init__(self, levels: Sequence[Any], exact: bool) -> None:
        self._levels = levels
        self._exact = exact
        self._codes = {level: code for code, level in enumerate(levels)}

    def __call__(self, value: Any) -> float:
        code = self._codes.get(as_level(value))
        if code is not None:
            return code
        for form, codes in self._loose_codes:
            code = codes.get(value if form is _amount else form(value))
            if code is not None:
                return code
        gap = not self._exact and isinstance(value, str) and is_gap_word(value)
        return np.nan if gap else len(self._levels)

    @cached_property
    def _loose_codes(self) -> list[tuple[Callable[[Any], Hashable], dict[Hashable, int]]]:
        """Ever looser forms of the levels. A form that two levels share finds neither."""
        # Even an exact level may come back as its text, as it does from Dask.
        forms: list[Callable[[Any], Hashable]] = [spelled]
        forms += [] if self._exact else [_cased, _caseless, _numeric, _amount]
        worded = not self._exact or all(isinstance(level, bool) for level in self._levels)
        if worded and all(_truth(level) is not None for level in self._levels):
            forms.append(_truth)
        return [(form, self._unshared(form)) for form in forms]

    def _unshared(self, form: Callable[[Any], Hashable]) -> dict[Hashable, int]:
        keys = [form(level) for level in self._levels]
        uses = Counter(keys)
        return {key: code for code, key in enumerate(keys) if key is not None and uses[key] == 1}
