"""The plain model: columns of equal weight, and the k and weighting that do best left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates, Shares, weighted_sums
from nearkin.auto.scaled_rows import ScaledRows
from nearkin.search import Index, LeaveOut
from nearkin.vote.tally import ClassVote

_MOST_NEIGHBORS = 128
_MOST_ENTRIES, _PROBES, _FEWEST_ROWS = 10_000_000, 16, 200
_WEIGHTINGS = ("uniform", "distance", "distance_squared")


@dataclass(frozen=True, eq=False)
class Plain:
    """A vote of the `n_neighbors` nearest scaled rows."""

    scaled: ScaledRows
    n_neighbors: int
    weights: str

    @property
    def index(self) -> Index:
        return self.scaled.index

    @property
    def axis_shares(self) -> np.ndarray:
        return 1.0 * (self.scaled.owners[:, None] == np.arange(len(self.scaled.categories)))

    def points(self, rows: np.ndarray) -> np.ndarray:
        return self.scaled.encode(rows)

    def estimate(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Estimates:
        training, count = self.scaled.training, len(rows)
        vote, votes = training.vote, np.empty((count, len(training.prior)))
        squares, nearest = np.ones(count), np.full(count, np.inf)
        for found, shares in self.shares(rows, leave_out):
            settings, voted = (found, self.n_neighbors, self.weights), np.diff(found.offsets) > 0
            if isinstance(vote, ClassVote):
                votes[found.queries] = vote.probabilities(*settings)
            else:
                votes[found.queries, 0] = vote.means(*settings)
                sums = weighted_sums(found, shares, training.target_matrix.power(2))
                squares[found.queries][voted] = sums[voted, 0]
            nearest[found.queries][voted] = found.distances[found.offsets[:-1][voted]]
        spreads = np.sqrt((squares - np.square(votes).sum(axis=1)).clip(min=0))
        return Estimates(votes.copy(), votes, spreads, np.zeros(count), nearest)

    def shares(self, rows: np.ndarray, leave_out: LeaveOut | None = None) -> Shares:
        for found in self.index.neighborhoods(self.points(rows), self.n_neighbors, leave_out):
            yield found, self.scaled.training.vote.shares(found, self.n_neighbors, self.weights)

    def estimate_training(self, positions: np.ndarray) -> Estimates:
        training = self.scaled.training
        return self.estimate(training.rows[positions], training.leaving_out(positions))

    def shares_training(self, positions: np.ndarray) -> Shares:
        training = self.scaled.training
        return self.shares(training.rows[positions], training.leaving_out(positions))

    def extended(
        self, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "Plain":
        training = self.scaled.training.extended(rows, targets, weights, groups)
        return replace(self, scaled=replace(self.scaled, training=training))


def tune_plain(
    scaled: ScaledRows, n_neighbors: int | None, weights: str | None
) -> tuple[Plain, Estimates, dict[str, Any]]:
    """The best model with the given settings, its left-out estimates, and all the errors."""
    from nearkin.tuning.sweep import sweep  # predicting has no need of scikit-learn's scores

    training, index = scaled.training, scaled.index
    most = min(_MOST_NEIGHBORS, training.fewest_others)
    ks = np.unique(np.geomspace(1, most, 32).round() if n_neighbors is None else n_neighbors)
    ks, rows = ks.astype(np.int64), _affordable_rows(scaled, int(ks[-1]))
    weightings = _WEIGHTINGS if weights is None else (weights,)
    batches = index.neighborhoods(index.rows[rows], int(ks[-1]), training.leaving_out(rows))
    if training.n_classes:
        score, truth = "neg_brier_score", training.targets[rows]
    else:
        score, truth = "neg_mean_squared_error", training.target_matrix.data[rows]
    losses = -sweep(batches, training.vote, truth, ks, weightings, [score])[score]
    losses *= 2 if training.n_classes == 2 else 1  # scikit-learn counts one of two classes
    errors = np.sqrt(losses.clip(min=0)) * training.units[1]
    best = np.unravel_index(errors.argmin(), errors.shape)
    model = Plain(scaled, int(ks[best[1]]), weightings[best[0]])
    # Searched again, not kept: where most rows tie, the batches together would fill the memory.
    estimates = model.estimate_training(rows)
    curves = {"k": ks.tolist(), "errors": dict(zip(weightings, errors.tolist(), strict=True))}
    return model, estimates, curves


def _affordable_rows(scaled: ScaledRows, k: int) -> np.ndarray:
    """The checked rows, or fewer where, as with categories of many levels, most rows tie."""
    rows, index = scaled.training.checked, scaled.index
    entries = sum(len(found.ids) for found in index.neighborhoods(index.rows[:_PROBES], k))
    return rows[: max(_FEWEST_ROWS, _MOST_ENTRIES * _PROBES // max(1, entries))]
