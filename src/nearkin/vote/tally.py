"""Tally a weighted vote: from each query's neighbours to its probabilities or its mean.

Rows nearer than the k-th distance take a whole place, and rows tied with it share the places that
are left. A row's vote is its place, times the weight of its distance, times its own weight.

Every method takes `found`, a batch from the search; `k`, which may be less than was searched for,
or an ascending sequence, which adds an axis after the queries; and `weights`. For a radius search,
give `k=None` and the `radius`. A query with no neighbour gets the `prior`.

With `d` a row's distance and `h` the k-th distance or the radius, the weights are:

================  ===================================================================
uniform           1
distance          1 / d; rows at distance zero share the whole vote
distance_squared  1 / d²; likewise
gaussian          exp(-2 (d / h)²), a bell whose standard deviation is h / 2
triangular        1 - (d / h) k / (k + 1), so that the k-th row still has a vote
a callable        from a (queries, k) array of distances to an array of that shape
================  ===================================================================
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.core.threads import run_all, spans
from nearkin.kernels import vote as kernels
from nearkin.search import TIE, Bundles, Neighborhoods
from nearkin.search.neighborhoods import offsets_of

Weights = str | Callable[[np.ndarray], Any] | None
Ks = int | Sequence[int] | np.ndarray | None
Radius = float | np.ndarray | None

_CODES = {
    "uniform": kernels.UNIFORM,
    "distance": kernels.DISTANCE,
    "distance_squared": kernels.DISTANCE_SQUARED,
    "gaussian": kernels.GAUSSIAN,
    "triangular": kernels.TRIANGULAR,
}
WEIGHTS = tuple(_CODES)

_EVERY_ROW = np.array([2**62])
_STEPS_PER_JOB = 200_000  # a few milliseconds
_NO_FLOATS, _NO_INTEGERS = np.empty(0), np.empty(0, np.int64)
_NO_TABLE, _NO_WINNERS = np.empty((0, 0, 0)), np.empty((0, 0), np.int32)

_PLACES_PER_CALL = 1 << 20


def check_weights(weights: object) -> None:
    """Refuse anything but a known weighting, a callable, or None (which is uniform)."""
    if not (
        weights is None or callable(weights) or (isinstance(weights, str) and weights in _CODES)
    ):
        raise InputError(
            f"weights must be one of {', '.join(map(repr, WEIGHTS))}, or a function of the "
            f"distances, not {weights!r}."
        )


class Vote:
    """The training targets in a form that can be tallied.

    Each training row is a row of the sparse target `matrix`, and a vote is a weighted sum of those
    rows, divided by its total weight. So classes and means share one kernel.
    """

    elects: bool  # whether the columns are classes, of which one wins
    _shape: tuple[int, ...]  # of one query's estimate

    def __init__(self, matrix: sparse.csr_array, prior: np.ndarray, n_jobs: int | None) -> None:
        self.matrix = matrix
        self.prior = prior
        self.n_jobs = n_jobs
        self._bundled: tuple[Bundles | None, tuple[np.ndarray, ...]] = (None, ())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bundled": (None, ())}

    def on(self, matrix: sparse.csr_array) -> Self:
        """The same vote, with the same prior, on another target matrix."""
        other = copy(self)
        other.matrix = matrix
        return other

    def estimates(
        self, found: Neighborhoods, k: Ks, weights: Weights, radius: Radius = None
    ) -> np.ndarray:
        """Each query's probabilities or means. Classes that tie with the best get its value."""
        ks = _steps(k)
        results = np.zeros((len(found.offsets) - 1, len(ks), len(self.prior)))
        self._tally(found, ks, weights, radius, results=results)
        return _shaped(results.reshape(*results.shape[:2], *self._shape), k)

    def shares(
        self, found: Neighborhoods, k: int | None, weights: Weights, radius: Radius = None
    ) -> np.ndarray:
        """Each entry's part of its query's vote. A bundle's is that of all its rows together."""
        strengths = np.zeros(len(found.ids))
        self._tally(found, _steps(k), weights, radius, strengths=strengths)
        votes, owners = strengths * self._summed(found.bundles)[3][found.ids], found.owners
        return votes / np.bincount(owners, votes)[owners]

    def _summed(self, bundles: Bundles) -> tuple[np.ndarray, ...]:
        """The target matrix summed per bundle, as CSR arrays, and each bundle's weight."""
        known, arrays = self._bundled
        if known is not bundles:
            cast = sparse.csr_array(bundles.totals(self.matrix))
            counted = np.arange(cast.shape[1]) >= (0 if self.elects else len(self.prior))
            starts, columns = cast.indptr.astype(np.int64), cast.indices.astype(np.int64)
            arrays = (starts, columns, cast.data, cast @ counted.astype(np.float64))
            self._bundled = (bundles, arrays)
        return arrays

    def _tally(
        self,
        found: Neighborhoods,
        ks: np.ndarray,
        weights: Weights,
        radius: Radius,
        *,
        truth: np.ndarray = _NO_INTEGERS,
        results: np.ndarray = _NO_TABLE,
        winners: np.ndarray = _NO_WINNERS,
        fits: np.ndarray = _NO_TABLE,
        strengths: np.ndarray = _NO_FLOATS,
    ) -> None:
        """Fill the outputs that are given; `kernels.tally` describes them."""
        if callable(weights) and len(ks) > 1:  # it sees all k distances, so each k is its own call
            outputs = {"results": results, "winners": winners, "fits": fits}
            outputs = {name: whole for name, whole in outputs.items() if len(whole)}
            for step in spans(len(ks), 1):
                parts = {name: whole[:, step].copy() for name, whole in outputs.items()}
                self._tally(found, ks[step], weights, radius, truth=truth, **parts)
                for name, part in parts.items():
                    outputs[name][:, step] = part
            return

        count, width = len(found.offsets) - 1, len(self.prior) + 1
        if callable(weights):
            weighting, given = kernels.GIVEN, entry_weights(found, int(ks[0]), weights)
        else:
            weighting, given = _CODES[weights or "uniform"], _NO_FLOATS
        radii = _NO_FLOATS if radius is None else np.full(count, radius, np.float64)
        starts, columns, amounts, _ = self._summed(found.bundles)

        def tally(part: slice) -> None:
            kernels.tally(
                found.offsets[part.start : part.stop + 1], found.distances, found.ids, found.sizes,
                starts, columns, amounts, self.prior, self.elects,
                ks, weighting, given, radii[part], truth[part],
                np.zeros((3, width)), np.zeros((2, width), np.int64),
                results[part], winners[part], fits[part], strengths,
            )  # fmt: skip

        steps = len(found.ids) * (len(ks) if weighting >= kernels.GAUSSIAN else 1)
        run_all(tally, spans(count, 1 + count * _STEPS_PER_JOB // (steps + 1)), self.n_jobs)


class ClassVote(Vote):
    """The vote for one column of classes, coded from 0. Several outputs take one each.

    `row_weights` are sample weights times class weights. Keep rows of weight zero out of the
    search, or they take up places.
    """

    elects = True
    probabilities = Vote.estimates

    def __init__(
        self,
        codes: np.ndarray,
        n_classes: int,
        row_weights: np.ndarray | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._shape, masses = (n_classes,), _rescaled(row_weights, len(codes))
        matrix = self.cast(codes, n_classes, masses)
        super().__init__(matrix, np.bincount(codes, masses, n_classes) / masses.sum(), n_jobs)

    @staticmethod
    def cast(codes: np.ndarray, n_classes: int, masses: np.ndarray) -> sparse.csr_array:
        """The target matrix: each row's weight, in the column of its class."""
        count = len(codes)
        if count and not 0 <= codes.min() <= codes.max() < n_classes:
            raise ValueError(f"Class codes must lie between 0 and {n_classes - 1}.")
        return sparse.csr_array((masses, codes, np.arange(count + 1)), (count, n_classes))

    def winners(
        self, found: Neighborhoods, k: Ks, weights: Weights, radius: Radius = None
    ) -> np.ndarray:
        """The argmax of `probabilities`, in memory that does not grow with the classes."""
        ks = _steps(k)
        winners = np.empty((len(found.offsets) - 1, len(ks)), np.int32)
        self._tally(found, ks, weights, radius, winners=winners)
        return _shaped(winners, k)

    def fits(
        self, found: Neighborhoods, k: Ks, weights: Weights, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each query's class in `truth`, and the sum of squared probabilities.

        They give the log loss and the Brier score without a column for each class.
        """
        ks = _steps(k)
        fits = np.zeros((len(truth), len(ks), 2))
        self._tally(found, ks, weights, None, truth=np.array(truth, np.int64), fits=fits)
        return _shaped(fits[..., 0], k), _shaped(fits[..., 1], k)


class MeanVote(Vote):
    """The weighted mean of `values`, which are (rows,) or (rows, outputs).

    Keep rows of weight zero out of the search, or they take up places.
    """

    elects = False
    means = Vote.estimates

    def __init__(
        self, values: np.ndarray, row_weights: np.ndarray | None = None, n_jobs: int | None = None
    ) -> None:
        self._shape = values.shape[1:]
        matrix = self.cast(values, _rescaled(row_weights, len(values)))
        totals = matrix.sum(axis=0)
        super().__init__(matrix, totals[:-1] / totals[-1], n_jobs)

    @staticmethod
    def cast(values: np.ndarray, masses: np.ndarray) -> sparse.csr_array:
        """The target matrix: each row's weighted values, and then its weight."""
        cells = np.column_stack([values, np.ones(len(values))]) * masses[:, None]
        count, width = cells.shape
        columns = np.tile(np.arange(width), count)
        return sparse.csr_array((cells.ravel(), columns, np.arange(count + 1) * width), cells.shape)


def _rescaled(row_weights: np.ndarray | None, count: int) -> np.ndarray:
    """The weights near 1, by a power of two, which changes no ratio between them."""
    if row_weights is None:
        return np.ones(count)
    row_weights = np.asarray(row_weights, np.float64)
    return np.ldexp(row_weights, -np.frexp(row_weights.max())[1])


def _steps(k: Ks) -> np.ndarray:
    return _EVERY_ROW if k is None else np.array(k, np.int64, ndmin=1)


def _shaped(array: np.ndarray, k: Ks) -> np.ndarray:
    return array if hasattr(k, "__len__") else array[:, 0]


def entry_weights(
    found: Neighborhoods, k: int, function: Callable[[np.ndarray], Any]
) -> np.ndarray:
    """The weight that a user's `function` gives each entry's distance, when `k` rows vote.

    The function sees what scikit-learn would show it: each query's k smallest distances, which are
    the same whichever tied rows are taken. Rows at one distance then get the mean weight of their
    places, so even a function of rank gives one answer in any row order.
    """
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
