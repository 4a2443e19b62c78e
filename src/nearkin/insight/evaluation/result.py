"""What scoring a model finds, as plain data: the `Evaluation`, and the drift of a test table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from nearkin.core.display import cell, counted, figure, percent
from nearkin.core.python_values import jsonable
from nearkin.explain.protocols import Assessment
from nearkin.insight.evaluation.breakdown import ClassResult, Confusion, Errors, RangeResult, Totals
from nearkin.insight.evaluation.probabilities import CalibrationBin, Threshold
from nearkin.insight.evaluation.segments import Segment
from nearkin.table.text import quoted
from nearkin.validation.scores import Score

# About one row in a hundred of a table like the training rows is far from them by chance.
_DRIFTED_SHARE, _DRIFTED_ROWS = 0.05, 5
_NAMED_COLUMNS = 4

METRIC_NAMES = {"accuracy": "Accuracy", "r2": "R²"}
SCHEME_NAMES = {"random": "random rows", "later": "later rows", "group": "new subjects"}
SCORE_ON = {"random": "random", "later": "later", "group": "new"}  # the option for each scheme
_UNPREDICTABLE = 0.02  # of a constant answer's loss, at most, is removed


@dataclass
class Drift:
    """How a table differs from a model's training rows, tallied batch by batch.

    Attributes
    ----------
    rows, far_rows, later_rows, new_subject_rows : int
        How many rows there are, and how many are far from all training rows, later than them, or
        of a subject that they lack.
    far_columns : dict
        For each column, the number of far rows that it helps to make far.
    unseen, filled : dict
        For each column, how many cells hold a new category, or are gaps that had to be imputed.
    """

    rows: int = 0
    far_rows: int = 0
    later_rows: int = 0
    new_subject_rows: int = 0
    far_columns: dict[str, int] = field(default_factory=dict)
    unseen: dict[str, int] = field(default_factory=dict)
    filled: dict[str, int] = field(default_factory=dict)

    def add(self, answer: Assessment) -> None:
        self.rows += len(answer.remote)
        self.far_rows += int(answer.remote.sum())
        self.later_rows += int(answer.later.sum())
        self.new_subject_rows += int(answer.new_subject.sum())
        self.far_columns = _summed(self.far_columns, answer.far_columns)
        self.unseen = _summed(self.unseen, answer.unseen)
        self.filled = _summed(self.filled, answer.filled)

    def notes(self) -> Iterator[str]:
        causes = [f"{quoted(name)} ({count:,})" for name, count in self.far_columns.items()]
        where = f", in {_first_few(causes)}" if causes else ""
        far = counted(self.far_rows, "row")
        if self.far_rows >= max(_DRIFTED_ROWS, _DRIFTED_SHARE * self.rows):
            share = percent(self.far_rows / self.rows, 0)
            yield f"The table has drifted: {far} ({share}) are far from all training rows{where}."
        elif self.far_rows:
            yield f"Far from all training rows, so less sure: {far}{where}."
        if self.later_rows:
            yield f"Later than all training rows: {counted(self.later_rows, 'row')}."
        if self.new_subject_rows:
            yield f"Of a new subject: {counted(self.new_subject_rows, 'row')}."
        for what, counts in (("Unseen categories", self.unseen), ("Imputed gaps", self.filled)):
            cells = [f"{quoted(name)}: {counted(count, 'cell')}" for name, count in counts.items()]
            if cells:
                yield f"{what} in {_first_few(cells)}."


def _summed(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict((Counter(first) + Counter(second)).most_common())


def _first_few(columns: list[str]) -> str:
    rest = len(columns) - _NAMED_COLUMNS
    return ", ".join(columns[:_NAMED_COLUMNS]) + f" and {counted(rest, 'more column')}" * (rest > 0)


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
    """A model's score with its breakdown, as `assess` and `evaluate` return it.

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
    totals : Totals or None
        For an amount or a count: the predicted and the actual total, and the deviance explained.
    baseline_name : str or None
        For later rows, the earlier value that the baseline copies in place of the mean.
    threshold : dict
        The model's own thresholds, by which `predicted`, accuracy, recall and precision go.
    segments : list of Segment
        The figures for each level of the columns that `by` named.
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
    totals: Totals | None = None
    baseline_name: str | None = None
    threshold: dict[Any, float] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list, repr=False)
    drift: Drift | None = None

    @property
    def scope(self) -> str:
        """Words to follow the score, such as " on later rows"; empty if it needs none."""
        plain = self.scheme == "test" or (self.scheme == "random" and not self.other_scores)
        return "" if plain else f" on {SCHEME_NAMES[self.scheme]}"

    @property
    def is_of_later_rows(self) -> bool:
        """Whether rows were scored that the model for later rows answered."""
        return self.scheme == "later" or self.baseline_name is not None

    @property
    def baseline_answer(self) -> str:
        """What the baseline always answers."""
        constant = "the commonest class" if self.task == "classification" else "the training mean"
        return self.baseline_name or constant

    @property
    def verdict(self) -> str:
        """Whether the model is of use, in a sentence."""
        score = self.score
        if not score.beats_baseline:
            rival = "the obvious answer" if self.baseline_name else "a constant answer"
            doubt = f"The model is not clearly better than {rival}"
            if score.low is not None and _skill(score) < _UNPREDICTABLE:
                return f"{doubt}:{self.scope} the target looks unpredictable."
            return f"{doubt}{self.scope}."
        if score.metric == "accuracy" and (score.low or 0) <= (score.baseline or 0):
            return "The model's probabilities are clearly better, though its accuracy is not."
        return f"The model is clearly better{self.scope * (self.scheme != 'random')}."

    @property
    def threshold_sentence(self) -> str:
        """`threshold` in words, or nothing if there is none."""
        rules = [
            f"{cell(x, 30)} from a chance of {100 * p:g}% up" for x, p in self.threshold.items()
        ]
        cost = "Accuracy, recall and precision are those of that rule"
        return f"The model predicts {', and '.join(rules)}. {cost}." if rules else ""

    @property
    def segments_sentence(self) -> str:
        """What the figures of `segments` are."""
        first, sentences = self.segments[0], ["Under each figure is its 95% interval."]
        if first.bias and self.positive_label is None:
            sentences.append("Bias is predicted minus actual.")
        elif first.bias:
            label = cell(self.positive_label, 30)
            sentences.append(f"Bias is the mean chance of {label} minus its actual rate.")
        if first.coverage:
            bounds = "interval" if self.task == "regression" else "set of classes"
            sentences.append(f"Coverage is how often the 90% {bounds} held the truth.")
        return " ".join(sentences)

    @property
    def totals_sentence(self) -> str:
        """`totals` in words, or nothing if there are none."""
        if (totals := self.totals) is None:
            return ""
        return (
            f"The predictions add up to {figure(totals.predicted)}, which is "
            f"{percent(totals.predicted / totals.actual)} of the actual {figure(totals.actual)}. "
            f"Poisson deviance explained: {spelled_score(totals.deviance_explained)} (baseline "
            f"{spelled_score(totals.baseline_deviance_explained)})."
        )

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
