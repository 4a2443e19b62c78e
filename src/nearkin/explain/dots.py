"""The distribution of a value as a quantile dot plot, in which each dot is an equal chance.

People read chances more truly by counting dots than from a curve (Kay and others, 2016). Dots also
show what a curve hides: the mass at zero, and that a count is whole.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_WIDTH, _WIDEST = 40, 56  # in dots: as a rule, and at most
_TALLEST = 12  # levels in a stack; past that, every stack has several dots abreast
_TICKS = 6  # at most

Point = tuple[float, float]


class DotPlot(NamedTuple):
    """A plot in units of one dot's width. The origin is on the axis, and up is positive."""

    dots: list[tuple[Point, bool]]  # a centre, and whether it lies within the likely range
    ticks: list[tuple[float, str]]
    mean: float
    width: float
    height: float
    chances: int  # how many dots the whole distribution has


def dot_plot(
    outcomes: Sequence[float],
    mean: float,
    interval: tuple[float, float],
    spell: Callable[[float], str],
) -> DotPlot | None:
    """Stack equally likely outcomes, which ascend. None unless most of them are finite."""
    shown = [value for value in outcomes if math.isfinite(value)]
    if 2 * len(shown) <= len(outcomes) or not math.isfinite(max(shown) - min(shown)):
        return None
    low, high = min(*shown, mean), max(*shown, mean)
    least = 1.0 if all(value == round(value) for value in shown) else abs(high) * 1e-9 + 1e-300
    step = _round_step(max((high - low) / _WIDTH, least))
    while True:  # wider bins, until the stacks fit side by side
        first, last = math.floor(low / step + 0.5), math.floor(high / step + 0.5)
        sizes = Counter(math.floor(value / step + 0.5) - first for value in shown)
        abreast = math.ceil(max(sizes.values()) / _TALLEST)  # dots in each level of a stack
        pitch = max(_WIDTH / max(last - first + 1, 5), abreast + 0.5 * (abreast > 1))
        if pitch * (last - first) <= _WIDEST:
            break
        step = _round_step(1.1 * step)
    margin = pitch / 2 + 1.5

    def place(value: float) -> float:
        return margin + pitch * (value / step - first)

    centres = [
        (
            margin + pitch * stack + side - (min(abreast, size - level * abreast) - 1) / 2,
            level + 0.5,
        )
        for stack, size in sizes.items()
        for level, side in (divmod(dot, abreast) for dot in range(size))
    ]
    dots = [(at, interval[0] <= x <= interval[1]) for at, x in zip(centres, shown, strict=True)]
    apart = _round_step(max(step, (last - first) * step / _TICKS))
    ticks = apart * np.arange(math.ceil(first * step / apart), math.floor(last * step / apart) + 1)
    return DotPlot(
        dots,
        [(place(tick), spell(tick)) for tick in ticks.tolist()],
        place(mean),
        2 * margin + pitch * (last - first) + 1,
        max(y for (_, y), _ in dots) + 0.5,
        len(outcomes),
    )


def _round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20 and so on, times a power of ten, that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * size for size in (1, 2, 5, 10) if power * size >= least * (1 - 1e-9))
