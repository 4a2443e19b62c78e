"""Levels that have an order of their own: sizes, ratings and bands of numbers."""

import re
from collections.abc import Sequence
from typing import Any

from nearkin.table.text import fold

# Rungs from low to high; a slash separates words that stand on the same rung.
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
