"""The plain model: columns of equal weight, and the k and weighting that do best left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto.polling import Ballot, Poll
from nearkin.auto.scaled_rows import ScaledRows
from nearkin.search import LeaveOut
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

    def ballots(self, rows: np.ndarray, leave_out: LeaveOut | None) -> Iterator[Ballot]:
        vote, queries = self.scaled.training.vote, self.scaled.encode(rows)
        for found in self.scaled.index.neighborhoods(queries, self.n_neighbors, leave_out):
            settings = found, self.n_neighbors, self.weights
            if isinstance(vote, ClassVote):
                estimates = vote.probabilities(*settings)
            else:
                estimates = vote.means(*settings)[:, None]
            yield Ballot(1.0, found, vote.shares(*settings), estimates)


def tune_plain(
    scaled: ScaledRows, n_neighbors: int | None, weights: str | None
) -> tuple[Plain, Poll, dict[str, Any]]:
    """The best model with the given settings, its left-out poll, and the errors of all tried."""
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
        score, truth = "neg_mean_squared_error", training.marks.data[rows]
    losses = -sweep(batches, training.vote, truth, ks, weightings, [score])[score]
    losses *= 2 if training.n_classes == 2 else 1  # scikit-learn counts one of two classes
    errors = np.sqrt(losses.clip(min=0)) * training.units[1]
    best = np.unravel_index(errors.argmin(), errors.shape)
    model = Plain(scaled, int(ks[best[1]]), weightings[best[0]])
    # Searched again, not kept: where most rows tie, the batches together would fill the memory.
    ballots = model.ballots(training.rows[rows], training.leaving_out(rows))
    curves = {"k": ks.tolist(), "errors": dict(zip(weightings, errors.tolist(), strict=True))}
    return model, Poll.take(ballots, len(rows), training), curves


def _affordable_rows(scaled: ScaledRows, k: int) -> np.ndarray:
    """The checked rows, or fewer where, as with categories of many levels, most rows tie."""
    rows, index = scaled.training.checked, scaled.index
    entries = sum(len(found.ids) for found in index.neighborhoods(index.rows[:_PROBES], k))
    return rows[: max(_FEWEST_ROWS, _MOST_ENTRIES * _PROBES // max(1, entries))]
