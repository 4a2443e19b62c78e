"""The measures of a classifier's probabilities, which show what accuracy hides in a rare class.

They are ROC AUC, average precision, log loss, the Brier score, calibration, and thresholds.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from nearkin.core.arrays import quantile_bins
from nearkin.core.threads import spans
from nearkin.validation.scores import Evidence
from nearkin.vote.decision import DecisionRule

MEASURE_NAMES = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
}
_MOST_RANKED = 50  # classes
_MOST_BINS, _ROWS_A_BIN = 10, 20
_THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9])
_MOST_THRESHOLDS = 5

_PROBABILITIES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class CalibrationBin:
    """A bin of a reliability diagram: the mean probability, and how often it came true."""

    predicted: float
    observed: float
    rows: int


@dataclass(frozen=True)
class Threshold:
    """The effect of predicting `label` from a probability up. `flagged` is a share of the rows."""

    label: Any
    threshold: float
    flagged: float
    precision: float
    recall: float


class RowProbabilities(NamedTuple):
    """A summary of each row's probabilities, whose size does not grow with the classes."""

    own: np.ndarray  # of the actual class
    top: np.ndarray
    likeliest: np.ndarray  # the class that has it; -1 where all have none
    decided: np.ndarray  # the same under the model's decision rule
    brier: np.ndarray
    ranked: np.ndarray  # a column for each of `ranked_classes`

    @classmethod
    def of(
        cls, probabilities: np.ndarray, actual: np.ndarray, prior: np.ndarray, rule: DecisionRule
    ) -> "RowProbabilities":
        """An `actual` class past the last is one that the model never saw."""
        known = actual < probabilities.shape[1]
        own = probabilities[np.arange(len(actual)), actual * known] * known
        brier = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * own + 1
        top = probabilities.max(axis=1)
        likeliest = np.where(top > 0, probabilities.argmax(axis=1), -1)
        decided = np.where(top > 0, rule.decide(probabilities), -1)
        return cls(own, top, likeliest, decided, brier, probabilities[:, ranked_classes(prior)])

    @classmethod
    def joined(cls, blocks: Iterable["RowProbabilities"]) -> "RowProbabilities":
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def log_loss(self) -> np.ndarray:
        return -np.log(np.maximum(self.own, np.finfo(float).eps))


def ranked_classes(prior: np.ndarray) -> np.ndarray:
    """The classes that rows are ranked for: the rarer of two, or else the commonest few."""
    order = np.argsort(-prior, kind="stable")
    return order[1:] if len(prior) == 2 else order[:_MOST_RANKED]


def measures(
    predicted: RowProbabilities, baseline: RowProbabilities, members: np.ndarray, evidence: Evidence
) -> tuple[dict[str, float | None], dict[str, float | None]]:
    """The model's measures and the baseline's. `members` says who is in each ranked class."""
    own: dict[str, float | None] = dict.fromkeys(MEASURE_NAMES)
    trivial, weights = dict(own), evidence.weights
    if (mixed := members.any(axis=0) & ~members.all(axis=0)).any():
        pairs = list(zip(members.T[mixed], predicted.ranked.T[mixed], strict=True))
        for name, measure in (
            ("roc_auc", metrics.roc_auc_score),
            ("average_precision", metrics.average_precision_score),
        ):
            own[name] = float(np.mean([measure(*pair, sample_weight=weights) for pair in pairs]))
        trivial["roc_auc"] = 0.5
        trivial["average_precision"] = evidence.mean(members[:, mixed].mean(axis=1))
    if (learned := baseline.own > 0).any():  # no model can foresee a class that it never saw
        for found, each in ((own, predicted), (trivial, baseline)):
            found["log_loss"] = float(np.average(each.log_loss, weights=evidence.shares * learned))
    return own, trivial


def beats(predicted: RowProbabilities, baseline: RowProbabilities, evidence: Evidence) -> bool:
    """Whether the model is clearly better by log loss or the Brier score, and worse by neither.

    A plain vote's probabilities of 0 ruin its log loss, so it is judged by the Brier score alone.
    """
    learned, gains = baseline.own > 0, [baseline.brier - predicted.brier]
    if predicted.own[learned].all():
        gains.append(baseline.log_loss - predicted.log_loss)
    gains = [gain * learned for gain in gains]
    return any(map(evidence.clearly_positive, gains)) and min(map(evidence.mean, gains)) > 0


def calibration(
    chance: np.ndarray, happened: np.ndarray, shares: np.ndarray
) -> list[CalibrationBin]:
    """A reliability diagram, in bins of about equal size. Equal probabilities share a bin."""
    count = np.clip(len(chance) // _ROWS_A_BIN, 1, _MOST_BINS)
    bins = quantile_bins(chance, count)
    return [
        CalibrationBin(
            predicted=float(np.average(chance[inside], weights=shares[inside])),
            observed=float(np.average(happened[inside], weights=shares[inside])),
            rows=int(inside.sum()),
        )
        for inside in np.unique(bins)[:, None] == bins
    ]


def thresholds(
    label: Any, chance: np.ndarray, members: np.ndarray, shares: np.ndarray
) -> list[Threshold]:
    """A few round thresholds, from about the class's base rate up, that each flag other rows."""
    rate, by_count = shares[members].sum(), {}
    for threshold in _THRESHOLDS[_THRESHOLDS.searchsorted(rate / 2) :].tolist():
        flagged = chance >= threshold
        share, hits = float(shares[flagged].sum()), float(shares[flagged & members].sum())
        if hits:
            by_count[flagged.sum()] = Threshold(label, threshold, share, hits / share, hits / rate)
    found = list(by_count.values())
    spread = np.linspace(0, len(found) - 1, min(len(found), _MOST_THRESHOLDS))
    return [found[round(place)] for place in spread]


def row_blocks(rows: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """The positions in `rows`, in blocks, so that memory does not grow as rows times classes."""
    most = max(1, _PROBABILITIES_AT_ONCE // max(1, n_classes))
    return [rows[span] for span in spans(len(rows), most)]
