"""Find the values of a number at which the target jumps, as it does where a rule has a limit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.backfitting import Design, TrendFit
from nearkin.auto.features.lookup import Cut, read


class _Jump(NamedTuple):
    strength: float  # its evidence, over that which is needed
    number: int
    knot: int  # the last one below it
    pulls: np.ndarray  # the residuals in which it shows


def sharp_cuts(design: Design, rows: np.ndarray, fitted: TrendFit) -> list[Cut]:
    """At most one per number, the clearest first."""
    best: dict[int, _Jump] = {}
    clear = [jump for jump in _jumps(design, fitted) if jump.strength > 1]
    for jump in sorted(clear, key=lambda jump: -jump.strength):
        best.setdefault(jump.number, jump)
    rows = design.features.with_components(rows) if best else rows
    return [_cut(design, rows, *jump[1:]) for jump in best.values()]


def _jumps(design: Design, fitted: TrendFit) -> Iterator[_Jump]:
    """Where a curve rises more steeply than its smoothness allows, or where a factor's slope does.

    The second finds a limit that holds for some rows only, such as for smokers.
    """
    starts, positions = design.table_starts, design.cells.positions
    numbers = np.flatnonzero(design.features.numbers.sizes > recipe.FEWEST_CUT_KNOTS).tolist()
    tries = recipe.CUT_FACTORS * len(fitted.pulls) * design.features.numbers.sizes[numbers].sum()
    needed = np.sqrt(2 * (np.log1p(tries) + recipe.CUT_MARGIN))
    lines = zip(fitted.pulls, fitted.weights, fitted.surprises, fitted.trend.chief, strict=True)
    for signal, (pulls, weights, surprises, chief) in enumerate(lines):
        for number in numbers:
            sizes = np.sqrt(surprises[starts[number] : starts[number + 1]]) / recipe.CUT_EVIDENCE
            yield _Jump(sizes.max(), number, int(sizes.argmax()), pulls)
        for position in chief[: recipe.CUT_FACTORS].tolist():
            factor = fitted.trend.factor(signal, position, positions)
            scaled = pulls * factor, weights * factor * factor
            for number in set(numbers) - {position}:
                sizes = _contrasts(positions[:, number], *scaled) / needed
                yield _Jump(sizes.max(), number, int(sizes.argmax()), scaled[0])


def _contrasts(positions: np.ndarray, pulls: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By how many standard errors the residuals just after each knot differ from those before."""
    knots, reach = np.ceil(positions).astype(np.int64), recipe.CUT_REACH
    pull, weight, square = (
        np.convolve(np.bincount(knots, own), np.ones(reach)) for own in (pulls, weights, pulls**2)
    )
    weight += 1e-30
    means, variances = pull / weight, np.maximum(weight, square) / weight**2
    rises = np.abs(means[reach:] - means[:-reach])
    return rises / np.sqrt(variances[reach:] + variances[:-reach])


def _cut(design: Design, rows: np.ndarray, number: int, knot: int, pulls: np.ndarray) -> Cut:
    """Between this knot and the next, where the residuals below and above differ most."""
    numbers = design.features.numbers
    how, first, second = numbers.sources[number].tolist()
    low, high = numbers.knots[numbers.starts[number] + knot :][:2]
    values = read(rows, [(how, first, second)])[0]
    levels = np.unique(values[(low <= values) & (values <= high)])
    places = np.where(np.isnan(values), len(levels), levels.searchsorted(values))
    best = np.abs(np.bincount(places, pulls).cumsum()[: len(levels) - 1]).argmax()
    return Cut((how, first, second), levels[best], levels[best + 1])
