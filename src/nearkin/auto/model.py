"""A fitted Auto model on encoded rows: the choice between plain and learned, and its answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.conformal import Calibration
from nearkin.auto.estimates import Estimates, Shares, Voters
from nearkin.auto.leaks import likely_leaks
from nearkin.auto.metric import Ensemble, learn
from nearkin.auto.plain import Plain, tune_plain
from nearkin.auto.scaled_rows import ScaledRows
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.search import distance_matrix

_EVEN_PART = 0.2  # of the weight by which donors are found, so that every column has a say
_DONORS = 10
_USUAL_SHARE, _REMOTE_MARGIN, _LEAST_REACH = 0.99, 1.25, 0.1
_LEAST_GAIN = 0.01  # of the prior's squared error
_CLEAR_LEAD = 1.5  # standard errors


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that `fit` learns, short of how to read a table."""

    training: TrainingSet
    ensemble: Ensemble | None
    voters: Voters
    column_weights: np.ndarray
    calibration: Calibration
    selection: dict[str, Any]
    leaks: dict[str, float]

    def estimate(self, rows: np.ndarray) -> Estimates:
        """The answers for new rows."""
        estimates, blank = self.voters.estimate(self._filled(rows)), is_blank(rows)
        estimates.values[blank] = estimates.votes[blank] = self.training.prior
        estimates.spreads[blank] = estimates.doubts[blank] = 1.0
        return estimates

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The rows as the voters' index takes them."""
        return self.voters.points(self._filled(rows))

    def shares(self, rows: np.ndarray) -> Shares:
        """The neighbours behind `estimate`, and their shares."""
        blank = is_blank(rows)
        for found, shares in self.voters.shares(self._filled(rows)):
            yield found, np.where(blank[found.queries][found.owners], 0, shares)

    def remoteness(self, rows: np.ndarray, estimates: Estimates) -> np.ndarray:
        """Above 1 for a row unusually far from its nearest, or a number far outside its range."""
        lows, highs = self._ranges
        with np.errstate(all="ignore"):
            outside = np.fmax(lows - rows, rows - highs) / (highs - lows)
        outside = np.where(self._donors.categories | (lows == highs), np.nan, outside)
        return np.fmax(estimates.nearest / self.reach, np.fmax.reduce(outside, axis=1))

    @cached_property
    def _donors(self) -> ScaledRows:
        weights = (1 - _EVEN_PART) * self.column_weights + _EVEN_PART / len(self.column_weights)
        return ScaledRows(self.training, weights=weights)

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return np.fmin.reduce(self.training.rows), np.fmax.reduce(self.training.rows)

    @cached_property
    def reach(self) -> float:
        """How far from its nearest row a row may usually be."""
        rows = self.training.checked[:1000]
        index = self.voters.index
        distances = index.nearest(index.rows[rows], 1, self.training.leaving_out(rows))[0]
        usual = np.quantile(np.nan_to_num(distances, posinf=0), _USUAL_SHARE, method="higher")
        return _REMOTE_MARGIN * max(float(usual), _LEAST_REACH * self._usual_distance)

    @cached_property
    def _usual_distance(self) -> float:
        """The mean distance between two rows at random."""
        index = self.voters.index
        apart = distance_matrix(index.rows[:32], index.rows[:32], index.metric, 1)
        return float(np.nan_to_num(apart, posinf=0).mean()) or 1.0

    @cached_property
    def _never_missing(self) -> np.ndarray:
        numbers = np.array([field.role != "category" for field in self.training.coordinates])
        return numbers & ~np.isnan(self.training.rows).any(axis=0)

    def _filled(self, rows: np.ndarray) -> np.ndarray:
        """Nothing was learned about a gap where training had none, so like rows fill it in."""
        gaps = np.isnan(rows) & self._never_missing
        if not self.ensemble or not len(needy := np.flatnonzero(gaps.any(axis=1))):
            return rows
        donors = self._donors.index.nearest(self._donors.encode(rows[needy]), _DONORS)[1]
        places, columns = np.nonzero(gaps[needy])
        rows = rows.copy()
        rows[needy[places], columns] = np.median(self.training.rows[donors[places].T, columns], 0)
        return rows


def is_blank(rows: np.ndarray) -> np.ndarray:
    """Rows with no cell at all are like no others, and get the prior."""
    return np.isnan(rows).all(axis=1)


def fit_model(
    training: TrainingSet, n_neighbors: int | None, metric: str | None, weights: str | None
) -> Model:
    """Tune the plain model and, unless a setting is given, try to beat it with learned metrics."""
    with progress.task("Choosing k"):
        plain, estimates, curves = tune_plain(
            ScaledRows(training, metric or "gower"), n_neighbors, weights
        )
    fixed = not (n_neighbors is None and metric is None and weights is None)
    learned = None if fixed else learn(training)
    errors = {"plain": training.error(estimates.values)}
    ensemble = None
    importance = np.full(len(training.coordinates), 1 / len(training.coordinates))
    if learned:
        rival = learned.estimates.values[: len(estimates.values)]
        errors["learned"] = training.error(rival)
        if _learning_helps(training, rival, estimates.values):
            ensemble, estimates = learned.ensemble, learned.estimates
            importance = ensemble.column_weights
    voters: Voters = ensemble.over(training) if ensemble else plain
    selection = {
        **_choice(plain, ensemble, errors, fixed),
        "n_neighbors": plain.n_neighbors,
        "metric": plain.scaled.metric,
        "weights": plain.weights,
        "score_name": "root Brier score" if training.n_classes else "RMSE",
        "candidates": [
            {"name": name, "error": error, "chosen": (name == "plain") == (voters is plain)}
            for name, error in errors.items()
        ],
        "families": learned.families if learned else [],
        "sweep": curves,
    }
    calibration = Calibration.fit(estimates, training)
    leaks = likely_leaks(training)
    return Model(training, ensemble, voters, importance, calibration, selection, leaks)


def _learning_helps(training: TrainingSet, learned: np.ndarray, plain: np.ndarray) -> bool:
    """Not if it finds nothing, or if the plain model is perfect or clearly ahead.

    A small lead is no lead: left out, the committee is judged by single spaces learned from part
    of the rows, and the plain model by the best of many settings.
    """
    prior = np.tile(training.prior, (len(plain), 1))
    ours, theirs, trivial = (
        np.square(training.misses(estimates)).sum(axis=1) for estimates in (learned, plain, prior)
    )
    lead, doubt = (ours - theirs).mean(), (ours - theirs).std() / np.sqrt(len(ours))
    finds_something = ours.mean() < (1 - _LEAST_GAIN) * trivial.mean() or lead < -doubt
    return bool(finds_something and theirs.any() and lead < _CLEAR_LEAD * doubt)


def _choice(
    plain: Plain, chosen: Ensemble | None, errors: dict[str, float], fixed: bool
) -> dict[str, str]:
    """The chosen model in a word, a phrase and a sentence."""
    if chosen:
        summary = chosen.description
        description = f"A vote of the nearest rows under {summary}, corrected by a fit among them."
        if errors["plain"] < errors["learned"]:
            description += " The plain model's lead on left-out rows is within chance."
        return {"model": "learned", "summary": summary, "description": description}
    tried = "learned" in errors
    summary = f"k = {plain.n_neighbors}, {plain.weights.replace('_', ' ')} weights"
    why = (
        "learning a metric did not help" if tried else "there is too little to learn a metric from"
    )
    description = (
        f"A plain vote on equally weighted columns ({summary}, {plain.scaled.metric} metric), "
        f"because {'settings were given' if fixed else why}."
    )
    return {"model": "plain", "summary": summary, "description": description}
