"""What scoring a model finds, as plain data."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from nearkin.core.python_values import jsonable
from nearkin.insight.evaluation.breakdown import ClassResult, Confusion, Errors, RangeResult
from nearkin.insight.evaluation.drift import Drift
from nearkin.insight.evaluation.probabilities import CalibrationBin, Threshold
from nearkin.validation.scores import Score

METRIC_NAMES = {"accuracy": "Accuracy", "r2": "R²"}
SCHEME_NAMES = {"random": "random rows", "later": "later rows", "group": "new subjects"}
_UNPREDICTABLE = 0.02  # of a constant answer's loss, at most, is removed


def spelled_score(value: float | None) -> str:
    return "undefined" if value is None else f"{round(value, 3) + 0.0:.3f}"


@dataclass(frozen=True)
class OtherScore:
    """The score from another way of holding rows out, and a sentence on when it applies."""

    scheme: str
    column: str | None
    score: Score
    rows: int
    sentence: str


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `assess` and `evaluate` find.

    Attributes
    ----------
    task : {"classification", "regression"}
    score : Score
        `metric` ("accuracy" or "r2"), `value`, the 95% interval from `low` to `high`, and the
        `baseline`: the score of always answering the commonest training class or the training mean.
        For classes, `measures` and `measure_baselines` hold roc_auc, average_precision and
        log_loss. `beats_baseline` is judged by a proper score, never by accuracy.
    method : str
        Which rows were scored, in a sentence.
    rows : int
        How many.
    notes : list of str
        What the reader should know before trusting the score.
    positions, actual, predicted : ndarray
        The scored rows' positions in their table, their targets and their predictions.
    scheme : {"random", "later", "group", "test"}
        How those rows were held out; `column` is the time or subject column, if one was used.
    other_scores : list of OtherScore
        The scores of the schemes that do not lead.
    classes, confusion : list
        Recall and precision per class, and the cells of the confusion matrix that are not zero.
    positive_label : object
        The rarer of two classes, which `measures` and `calibration` are about. With more classes
        it is None: the measures are means over the classes, and calibration is of the prediction.
    calibration, thresholds : list
        Probabilities against how often they came true; precision and recall for a rare class.
    errors, ranges
        For regression: the error in the target's units, overall and by fifth of the target.
    drift : Drift or None
        How a test table differs from an Auto estimator's training rows.
    """

    task: str
    score: Score
    method: str
    rows: int
    notes: list[str]
    positions: np.ndarray = field(repr=False)
    actual: np.ndarray = field(repr=False)
    predicted: np.ndarray = field(repr=False)
    scheme: str = "test"
    column: str | None = None
    other_scores: list[OtherScore] = field(default_factory=list)
    classes: list[ClassResult] = field(default_factory=list)
    confusion: list[Confusion] = field(default_factory=list, repr=False)
    positive_label: Any = None
    calibration: list[CalibrationBin] = field(default_factory=list, repr=False)
    thresholds: list[Threshold] = field(default_factory=list, repr=False)
    errors: Errors | None = None
    ranges: list[RangeResult] = field(default_factory=list)
    drift: Drift | None = None

    @property
    def scope(self) -> str:
        """Words to follow the score, such as " on later rows"; empty if it needs none."""
        plain = self.scheme == "test" or (self.scheme == "random" and not self.other_scores)
        return "" if plain else f" on {SCHEME_NAMES[self.scheme]}"

    @property
    def verdict(self) -> str:
        """Whether the model is of use, in a sentence."""
        score = self.score
        if not score.beats_baseline:
            doubt = "The model is not clearly better than a constant answer"
            hopeless = score.low is not None and _skill(score) < _UNPREDICTABLE
            return (
                f"{doubt}:{self.scope} the target looks unpredictable." if hopeless else f"{doubt}."
            )
        if score.metric == "accuracy" and (score.low or 0) <= (score.baseline or 0):
            return "The model's probabilities are clearly better, though its accuracy is not."
        return "The model is clearly better."

    def to_dict(self) -> dict[str, Any]:
        """Everything but the per-row arrays, in JSON's types."""
        parts = asdict(self).items()
        plain = {name: part for name, part in parts if not isinstance(part, np.ndarray)}
        return jsonable(plain | {"verdict": self.verdict})


def _skill(score: Score) -> float:
    """The share of a constant answer's loss that the model removes."""
    if score.metric == "r2":
        return score.value or 0.0
    own, trivial = score.measures["log_loss"], score.measure_baselines["log_loss"]
    return 1 - own / trivial if own is not None and trivial else 1.0
