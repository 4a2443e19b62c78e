"""A fitted Auto model on encoded rows: the choice between plain and learned, and its answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.conformal import Calibration
from nearkin.auto.metric.blending import learn_committee
from nearkin.auto.metric.committee import Committee
from nearkin.auto.metric.importance import column_weights, likely_leaks
from nearkin.auto.plain import Plain, tune_plain
from nearkin.auto.polling import Ballot, Poll
from nearkin.auto.scaled_rows import ScaledRows
from nearkin.auto.training_set import TrainingSet
from nearkin.core import progress
from nearkin.core.display import counted
from nearkin.core.threads import spans
from nearkin.search import LeaveOut, distance_matrix

_QUERIES_AT_ONCE = 8192
_EVEN_PART = 0.2  # of the summary's weight, so that no column is invisible in it
_DONORS = 10
_USUAL_SHARE, _REMOTE_MARGIN, _LEAST_REACH = 0.99, 1.25, 0.1
_LEAST_GAIN = 0.01  # of the prior's squared error
_CLEAR_LEAD = 1.5  # standard errors


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that `fit` learns, short of how to read a table."""

    training: TrainingSet
    voters: Plain | Committee
    column_weights: np.ndarray
    calibration: Calibration
    selection: dict[str, Any]
    leaks: dict[str, float]

    @cached_property
    def summary(self) -> ScaledRows:
        """One space with an axis per column, in which rows are drawn, compared and found remote."""
        if isinstance(self.voters, Plain):
            return self.voters.scaled
        weights = (1 - _EVEN_PART) * self.column_weights + _EVEN_PART / len(self.column_weights)
        return ScaledRows(self.training, weights=weights)

    def ballots(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Iterator[Ballot]:
        """The ballots on `rows`, without the training rows that share their `labels`."""
        if isinstance(self.voters, Committee):
            rows = self._filled(rows)
        return self.voters.ballots(rows, self._leave_out(labels))

    def poll(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Poll:
        """The sum of the ballots."""
        poll = Poll.blank(len(rows), self.training)
        for span in spans(len(rows), _QUERIES_AT_ONCE):
            ballots = self.ballots(rows[span], None if labels is None else labels[span])
            poll.add(span, Poll.take(ballots, span.stop - span.start, self.training))
        poll.abstain(is_blank(rows), self.training)
        if isinstance(self.voters, Committee):
            poll.hedge(self.training)
        return poll

    def remoteness(self, rows: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """Above 1 for a row unusually far from its nearest, or a number far outside its range."""
        lows, highs = self._ranges
        with np.errstate(all="ignore"):
            outside = np.fmax(lows - rows, rows - highs) / (highs - lows)
        outside = np.where(self.summary.categories | (lows == highs), np.nan, outside)
        nearest = self._nearest(self.summary.encode(rows), labels) / self.reach
        return np.fmax(nearest, np.fmax.reduce(outside, axis=1))

    def _nearest(self, points: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        return self.summary.index.nearest(points, 1, self._leave_out(labels))[0][:, 0]

    def _leave_out(self, labels: np.ndarray | None) -> LeaveOut | None:
        return None if labels is None else LeaveOut(self.training.labels, labels)

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return np.fmin.reduce(self.training.rows), np.fmax.reduce(self.training.rows)

    @cached_property
    def reach(self) -> float:
        """How far from its nearest row a row may usually be."""
        rows = self.training.checked[:1000]
        distances = self._nearest(self.summary.index.rows[rows], self.training.labels[rows])
        usual = np.quantile(np.nan_to_num(distances, posinf=0), _USUAL_SHARE, method="higher")
        return _REMOTE_MARGIN * max(float(usual), _LEAST_REACH * self._usual_distance)

    @cached_property
    def _usual_distance(self) -> float:
        """The mean distance between two rows at random."""
        index = self.summary.index
        apart = distance_matrix(index.rows[:32], index.rows[:32], index.metric, 1)
        return float(np.nan_to_num(apart, posinf=0).mean()) or 1.0

    @cached_property
    def _never_missing(self) -> np.ndarray:
        numbers = np.array([field.kind != "category" for field in self.training.fields])
        return numbers & ~np.isnan(self.training.rows).any(axis=0)

    def _filled(self, rows: np.ndarray) -> np.ndarray:
        """Nothing was learned about a gap where training had none, so like rows fill it in."""
        gaps = np.isnan(rows) & self._never_missing
        if not len(needy := np.flatnonzero(gaps.any(axis=1))):
            return rows
        donors = self.summary.index.nearest(self.summary.encode(rows[needy]), _DONORS)[1]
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
        plain, poll, curves = tune_plain(
            ScaledRows(training, metric or "gower"), n_neighbors, weights
        )
    fixed = not (n_neighbors is None and metric is None and weights is None)
    learned = None if fixed else learn_committee(training)
    errors = {"plain": training.error(poll.estimates)}
    voters: Plain | Committee = plain
    importance = np.full(len(training.fields), 1 / len(training.fields))
    if learned:
        rival = learned.poll.estimates[: len(poll.estimates)]
        errors["learned"] = training.error(rival)
        if _learning_helps(training, rival, poll.estimates):
            voters, poll = learned.committee, learned.poll
            importance = column_weights(learned.committee)
    selection = {
        **_choice(plain, voters, errors, fixed),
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
    calibration = Calibration.fit(poll, training)
    return Model(training, voters, importance, calibration, selection, likely_leaks(training))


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
    plain: Plain, chosen: Plain | Committee, errors: dict[str, float], fixed: bool
) -> dict[str, str]:
    """The chosen model in a word, a phrase and a sentence."""
    if isinstance(chosen, Committee):
        summary = counted(len(chosen.spaces), "learned metric")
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
