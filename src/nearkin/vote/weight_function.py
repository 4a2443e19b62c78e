"""Apply a user's weight function to ragged neighbourhoods.

The function sees what scikit-learn would show it: each query's k smallest distances, which are the
same whichever tied rows are taken. Rows at one distance then get the mean weight of their places,
so even a function of rank gives one answer in any row order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.search import TIE, Neighborhoods
from nearkin.search.neighborhoods import offsets_of

_PLACES_PER_CALL = 1 << 20


def entry_weights(
    found: Neighborhoods, k: int, function: Callable[[np.ndarray], Any]
) -> np.ndarray:
    """The weight that `function` gives each entry's distance, when `k` rows vote."""
    distances, offsets = found.distances, found.offsets
    rows_before = offsets_of(found.sizes)
    first_places = rows_before[offsets[:-1]]
    places = np.minimum(rows_before[offsets[1:]] - first_places, k)

    opens_run = np.ones(len(distances) + 1, bool)
    opens_run[1:-1] = np.diff(distances) > TIE * distances[:-1]
    opens_run[offsets] = True
    runs = np.cumsum(opens_run[:-1]) - 1
    totals, counts = np.zeros((2, len(runs)))

    for width in np.unique(places[places > 0]).tolist():
        alike = first_places[places == width]
        for part in spans(len(alike), max(1, _PLACES_PER_CALL // width)):
            entries = (
                np.searchsorted(rows_before, alike[part, None] + np.arange(width), "right") - 1
            )
            np.add.at(totals, runs[entries], _checked(function, distances[entries]))
            np.add.at(counts, runs[entries], 1.0)
    return (totals / np.maximum(counts, 1.0))[runs]


def _checked(function: Callable[[np.ndarray], Any], distances: np.ndarray) -> np.ndarray:
    """The function's weights, at most 1 each. Infinite ones share the whole vote."""
    returned = function(distances)
    if returned is None:  # uniform, to scikit-learn
        return np.ones(distances.shape)
    weights = np.asarray(returned, np.float64)
    if weights.shape != distances.shape:
        raise InputError(
            f"The weights function got distances of shape {distances.shape} and returned shape "
            f"{weights.shape}. Return one weight for each distance."
        )
    if not (weights >= 0).all():
        raise InputError(
            "The weights function returned a negative or NaN weight. Return zero or more for "
            "every distance, a distance of zero included."
        )
    largest = weights.max(axis=1, keepdims=True)
    if not largest.all():
        raise InputError(
            "The weights function gave zero weight to every neighbour of a query, which leaves "
            "no vote. Widen it, or use weights='gaussian', which adapts to each query."
        )
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(largest), np.isinf(weights), weights / largest)
