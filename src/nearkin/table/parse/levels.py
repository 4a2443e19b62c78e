"""A category's levels: which spellings are one level, which level a cell means, and their order."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core.display import counted
from nearkin.table.parse.gaps import gap_words, is_gap_word
from nearkin.table.parse.notation import BARE
from nearkin.table.parse.numbers import NUMBERS
from nearkin.table.table import Column, spelled, tally
from nearkin.table.text import fold, listed, quoted, tidy

_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1"], True) | dict.fromkeys(
    ["false", "no", "f", "n", "0"], False
)
_CASELESS = frozenset(["m", "f", "y", "n", "t", "no", "ja", "si", "ok"])
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_NUMERAL = re.compile(r"[-+]?\d{1,40}(?:[.,]\d{1,40})?")

# Common ordinal scales, each from low to high. A slash separates words of the same rank.
_SCALES = (
    "none, very low, low, medium/moderate/mid/med/normal/average, high, very high/vhigh, critical",
    "tiny, very small, small, medium/med, large/big, very large/extra large, huge",
    "xxs, xs, s, m, l, xl, xxl, xxxl",
    "very poor/very bad/terrible, poor/bad, fair/average/ok, good, very good, excellent",
    "never, rarely/seldom, occasionally, sometimes, often/frequently, usually, always",
    "strongly disagree, disagree, somewhat disagree, neutral/neither agree nor disagree, "
    "somewhat agree, agree, strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "very negative, negative, neutral, positive, very positive",
    "none, mild, moderate, severe, very severe",
    "far too little/much too little, too little/too few/too low/too small/too short, "
    "about right/just right, too much/too many/too high/too large/too big/too long, "
    "far too much/much too much",
    "much worse, worse, somewhat worse, same/the same/about the same/no change/unchanged, "
    "somewhat better, better, much better",
    "very unlikely, unlikely, somewhat unlikely, neutral, somewhat likely, likely, very likely",
    "cold, cool, mild, warm, hot",
    "beginner/novice, intermediate, advanced, expert",
    "bronze, silver, gold, platinum, diamond",
    "first, second, third, fourth, fifth",
)
_RUNGS = [
    {word: rung for rung, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]
_AMOUNT = r"[$€£]?(\d{1,15}(?:\.\d+)?)"
_BAND = re.compile(rf"{_AMOUNT} ?(?:-|–|to) ?{_AMOUNT}")
_BELOW = re.compile(rf"(?:<=?|≤|under|below|less than) ?{_AMOUNT}")
_ABOVE = re.compile(rf"(?:>=?|≥|over|above|more than) ?{_AMOUNT}|{_AMOUNT} ?(?:\+|or more)")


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
    """The number in a level such as `4WD`, since `read_table` may have parsed it as an amount."""
    reading = NUMBERS.read(value) if isinstance(value, str) else None
    return reading[0] if reading and reading[2] != BARE else None


def _truth(value: Any) -> bool | None:
    return _TRUTHS.get(_caseless(value))


class LevelFinder:
    """A lookup from a cell to its level's code, which tries ever looser spellings.

    A gap gives NaN, and an unseen value gives the number of levels.
    """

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


def known_order(levels: Sequence[Any]) -> list[Any] | None:
    """The levels from low to high, if they are words of one scale or bands that do not overlap."""
    if not 3 <= len(levels) <= 50:
        return None
    words = {level: fold(str(level)).replace("_", " ") for level in levels}
    for rungs in _RUNGS:
        if len({rungs.get(word) for word in words.values()} - {None}) == len(levels):
            return sorted(levels, key=lambda level: rungs[words[level]])
    bands = {level: band for level in levels if (band := _band(words[level]))}
    if len(bands) < len(levels) or all(low == high for low, high in bands.values()):
        return None
    ordered = sorted(levels, key=lambda level: bands[level])
    edges = [edge for level in ordered for edge in bands[level]]
    return ordered if edges == sorted(edges) else None


def natural_order(levels: Sequence[Any]) -> list[Any]:
    """The levels in alphabetical order, with `2` before `10`."""

    def key(level: str) -> list[Any]:
        pieces = re.split(r"((?:^-)?\d+(?:\.\d+)?)", fold(level))
        return [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]

    return sorted(levels, key=key if all(isinstance(level, str) for level in levels) else None)


def _band(word: str) -> tuple[float, float] | None:
    if found := _BAND.fullmatch(word):
        return float(found[1]), float(found[2])
    if found := _BELOW.fullmatch(word):
        return -float("inf"), float(found[1])
    if found := _ABOVE.fullmatch(word):
        return float(found[1] or found[2]), float("inf")
    return (float(word), float(word)) if re.fullmatch(r"\d{1,15}", word) else None
