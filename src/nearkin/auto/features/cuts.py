"""Find the values of a number at which the target jumps, as it does where a rule has a limit."""

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.backfitting import Design, TrendFit
from nearkin.auto.features.lookup import Cut, read


def sharp_cuts(design: Design, rows: np.ndarray, fitted: TrendFit) -> list[Cut]:
    """Where a curve rises far more steeply than its smoothness allows; the steepest first."""
    starts, found = design.table_starts, []
    for number in np.flatnonzero(design.features.numbers.sizes > recipe.FEWEST_CUT_KNOTS).tolist():
        surprises = fitted.surprises[:, starts[number] : starts[number + 1]]
        signal, knot = divmod(int(surprises.argmax()), surprises.shape[1])
        if surprises[signal, knot] > recipe.CUT_EVIDENCE**2:
            found.append((-surprises[signal, knot], number, signal, knot))
    rows = design.features.with_components(rows) if found else rows
    return [
        _cut(design, rows, number, knot, fitted.pulls[signal])
        for _, number, signal, knot in sorted(found)
    ]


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
