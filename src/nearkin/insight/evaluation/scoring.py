"""The two ways to score a model: `assess` on its own table, and `evaluate` on a test table.

Both gather predictions for rows that the model has not learned from, and `_ScoredRows` turns those
into an `Evaluation`.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from nearkin.core.display import counted, percent
from nearkin.core.errors import InputError, warn
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Amount
from nearkin.explain.protocols import (
    AutoPredictor,
    Classifier,
    HeldOut,
    ModelLike,
    Predictor,
    StoredRows,
    hold,
    unwrap,
)
from nearkin.insight.evaluation import breakdown, probabilities
from nearkin.insight.evaluation.probabilities import RowProbabilities, row_blocks
from nearkin.insight.evaluation.result import (
    METRIC_NAMES,
    SCHEME_NAMES,
    SCORE_ON,
    Drift,
    Evaluation,
    OtherScore,
    spelled_score,
)
from nearkin.insight.evaluation.segments import Outcomes, segment_columns, segments
from nearkin.table import Column, Table, as_table, read_target
from nearkin.table.frames import as_column
from nearkin.table.names import match_names
from nearkin.table.target import class_positions
from nearkin.table.text import listed, quoted
from nearkin.validation import scores
from nearkin.validation.duplicates import leave_out_groups
from nearkin.validation.plan import Counted
from nearkin.validation.scores import Evidence
from nearkin.validation.structure import is_named_like_a_subject, names_a_year
from nearkin.vote.decision import DecisionRule

_FEW_UNITS = 30  # independent rows or groups, below which a score is called rough
_RARE, _FEWEST_MEMBERS = 0.1, 10  # the share and the rows of a class that gets thresholds

_STANDARD_ERRORS = 2.0  # by which a loss must be higher to be clearly so
_MATERIAL = 0.005  # the least difference that matters, in accuracy, R² or the Brier score

_COVERAGE = 0.9  # of the intervals and sets that segments are checked by
_MANY_SEEN = 0.1  # the share of test rows equal to training rows that earns a note


class _Scored(NamedTuple):
    """An evaluation, with the per-row losses by which it can be compared with another."""

    evaluation: Evaluation
    evidence: Evidence
    losses: list[np.ndarray]  # each has a number per row, by which two scores can be compared
    outcomes: Outcomes

    def with_segments(self, by: list[Column], covered: np.ndarray | None) -> Evaluation:
        """The evaluation, broken down by columns that have a cell for each row of the table."""
        outcomes, rows = self.outcomes._replace(covered=covered), self.evaluation.positions
        found = [x for own in by for x in segments(own.take(rows), outcomes, self.evidence)]
        return replace(self.evaluation, segments=found)


class _ScoredRows(NamedTuple):
    """The rows being scored: their true targets, and how they were held out."""

    actual: np.ndarray  # values, or positions among the classes
    evidence: Evidence
    positions: np.ndarray  # in the user's table
    method: str
    scheme: str = "test"
    column: str | None = None

    def of_values(
        self,
        predicted: np.ndarray,
        baseline: np.ndarray,
        baseline_name: str | None,
        periods: np.ndarray | None = None,
    ) -> _Scored:
        """Score predicted values.

        The per-row loss is 1 - R² linearised by the delta method: it has that mean, and varies as
        much as that does.
        """
        pair, evidence = (self.actual, predicted), self.evidence
        score, losses = scores.r2(*pair, baseline, evidence, periods), np.zeros(len(predicted))
        if baseline_name:  # it is then the one to beat, though no forecast may beat the test's mean
            _, ours, theirs = scores.squares(self.actual, [predicted, baseline], evidence, periods)
            score = replace(score, beats_baseline=evidence.clearly_positive(theirs - ours))
        if score.value is not None:
            spreads, errors = scores.squares(self.actual, [predicted], evidence, periods)
            unexplained = 1 - score.value
            losses = unexplained + (errors - unexplained * spreads) / evidence.mean(spreads)
        evaluation = replace(
            self._evaluation("regression", score, *pair),
            errors=breakdown.in_units(*pair, baseline, evidence.weights),
            ranges=breakdown.by_range(*pair, evidence.shares),
            baseline_name=baseline_name,
            totals=breakdown.totals(*pair, baseline, evidence.weights),
        )
        excesses, none = predicted - self.actual, np.full(len(predicted), -1)
        return _Scored(
            evaluation, evidence, [losses], Outcomes(abs(excesses), excesses, None, none, [])
        )

    def of_classes(
        self,
        predicted: RowProbabilities,
        baseline: RowProbabilities,
        classes: np.ndarray,
        prior: np.ndarray,
        rule: DecisionRule,
    ) -> _Scored:
        """Score predicted probabilities.

        `classes` are the model's, whose shares are `prior`, and then any that it never saw. The
        per-row losses are whether the row is wrong, and its Brier score, which also sees a rare
        class.
        """
        ranked, evidence = probabilities.ranked_classes(prior), self.evidence
        right, members = self.actual == predicted.decided, self.actual[:, None] == ranked
        own, trivial = probabilities.measures(predicted, baseline, members, evidence)
        score = replace(
            scores.accuracy(right, self.actual == baseline.likeliest, evidence),
            beats_baseline=probabilities.beats(predicted, baseline, evidence),
            measures=own,
            measure_baselines=trivial,
        )
        labels, binary = np.array([*plain_values(classes), None], object), len(prior) == 2
        pair = labels[self.actual], labels[predicted.decided]
        by_class, confusion = breakdown.by_class(*pair, evidence.shares)
        judged = predicted.top, self.actual == predicted.likeliest
        judged = (predicted.ranked[:, 0], members[:, 0]) if binary else judged
        # Thresholds are for the rarer of two classes, or the rarest of more that is rare.
        rare = binary | (prior[ranked] < min(_RARE, 0.5 / len(prior)))
        thresholds = []
        for place in np.flatnonzero(rare & (members.sum(axis=0) >= _FEWEST_MEMBERS))[-1:]:
            of_class = labels[ranked[place]], predicted.ranked[:, place], members[:, place]
            thresholds = probabilities.thresholds(*of_class, evidence.shares)
        evaluation = replace(
            self._evaluation("classification", score, *pair),
            classes=by_class,
            confusion=confusion,
            positive_label=labels[ranked[0]] if binary else None,
            calibration=probabilities.calibration(*judged, evidence.shares),
            thresholds=thresholds,
            threshold=rule.labelled(labels.tolist()),
        )
        excesses = judged[0] - judged[1] if binary else None
        outcomes = Outcomes(
            ~right, excesses, None, predicted.decided, labels[: len(prior)].tolist()
        )
        return _Scored(evaluation, evidence, [~right, predicted.brier], outcomes)

    def _evaluation(
        self, task: str, score: scores.Score, actual: np.ndarray, predicted: np.ndarray
    ) -> Evaluation:
        few = counted(self.evidence.count, "independent row or group", "independent rows or groups")
        warning = f"The score rests on only {few}, so it is a rough guide."
        notes = [warning] if self.evidence.count < _FEW_UNITS else []
        rows = self.positions, actual, predicted, self.scheme, self.column
        return Evaluation(task, score, self.method, len(actual), notes, *rows)


def assess(model: AutoPredictor, score_on: str | None = None, *, by: Any = None) -> Evaluation:
    """Score a fitted Auto estimator's whole recipe on its own table.

    The model is fitted again, tuning included, without the rows being scored. Those are random
    rows, and also later rows and whole subjects if the table has such columns.

    Parameters
    ----------
    model : fitted Auto estimator
    score_on : {"random", "later", "new"}, optional
        Which rows will come, and so which score leads. By default, later rows lead for a series or
        for subjects that recur through time. Otherwise random rows lead, unless dated later rows or
        new subjects do clearly worse.
    by : optional
        Also score each level of a column: the name of one that the model uses, a value for each row
        that `fit` was given, or a list or table of several.
    """
    if not isinstance(model, AutoPredictor):
        raise InputError(
            "assess needs an Auto estimator. For any other, use evaluate on test rows."
        )
    if score_on not in (None, *SCORE_ON.values()):
        raise InputError(f"score_on must be random, later or new, not {quoted(score_on)}.")
    stored = model.stored_rows()
    columns = segment_columns(by, partial(_stored_column, stored), stored.n_given)
    parts = model.held_out(_COVERAGE if columns else None)
    scored = [_score_held_out(model, part) for part in parts]
    every = [own.evaluation for own in scored]
    lead = _asked(every, score_on) if score_on else _leading(model, parts, scored)
    place = [each is lead for each in every].index(True)
    return replace(
        scored[place].with_segments(columns, parts[place].covered),
        notes=[*_lone_classes(model), *lead.notes],
        other_scores=[_other(each, lead, every[0]) for each in every if each is not lead],
    )


def _stored_column(stored: StoredRows, name: str) -> Column:
    """A column that the model uses, with each stored row's cell at that row's number."""
    cells = stored.decode(np.arange(len(stored.targets)))
    (place,) = match_names([name], [*cells])
    if place is None:
        raise InputError(f"The model keeps no column {quoted(name)}. Give its values as `by`.")
    name, values = [*cells][place], np.full(stored.n_given, None)
    values[stored.numbers] = np.fromiter(cells[name], object)
    return as_column(values.tolist(), name)


def _asked(every: list[Evaluation], score_on: str) -> Evaluation:
    for evaluation in every:
        if SCORE_ON[evaluation.scheme] == score_on:
            return evaluation
    needs = {
        "random": "each row's whole subject is held out with it",
        "later": "it needs a time column with enough periods",
        "new": "it needs a column of enough subjects",
    }
    raise InputError(f"There is no score on {score_on} rows, because {needs[score_on]}.")


def _leading(model: AutoPredictor, parts: list[HeldOut], scored: list[_Scored]) -> Evaluation:
    """The score for the rows that are likeliest to come."""
    worse = []
    for part, own in zip(parts[1:], scored[1:], strict=True):
        if part.horizon:
            return own.evaluation
        if _clearly_worse(own, scored[0]) and not _is_a_weak_guess(model, part):
            worse.append(own.evaluation)
    return min(worse, key=lambda each: each.score.value or 0, default=scored[0].evaluation)


def _is_a_weak_guess(model: AutoPredictor, part: HeldOut) -> bool:
    """Whether a scheme's column was inferred on too little evidence to say which rows will come.

    A bare year, such as a car's, may describe a row and not date it. A subject that shows only in
    the layout may be one of a fixed set.
    """
    is_later = part.scheme == "later"
    name = model.time_column_ if is_later else model.group_column_
    setting = model.get_params()["time_column" if is_later else "group_column"]
    if not isinstance(name, str) or not (isinstance(setting, str) and setting == "auto"):
        return False
    if is_later:
        return model.schema_.field(name).kind != "date" and names_a_year(name)
    return not is_named_like_a_subject(name)


def _score_held_out(model: AutoPredictor, part: HeldOut) -> _Scored:
    stored, evidence = model.stored_rows(), Evidence(part.units, part.weights)
    actual, positions = model.targets_[part.rows], model.row_numbers_[part.rows]
    scored_rows = _ScoredRows(actual, evidence, positions, _method(part), part.scheme, part.column)
    if stored.classes is None:
        periods = part.folds if part.scheme == "later" else None
        return scored_rows.of_values(part.estimates, part.baseline, part.baseline_name, periods)
    prior = np.asarray(stored.overall)
    predicted, baseline = (
        RowProbabilities.of(p, actual, prior, stored.rule) for p in (part.estimates, part.baseline)
    )
    return scored_rows.of_classes(predicted, baseline, stored.classes, prior, stored.rule)


def _clearly_worse(stricter: _Scored, usual: _Scored) -> bool:
    """Whether any loss under the stricter scheme is higher by more than sampling error.

    The comparison is paired where both schemes scored the same rows.
    """
    own_rows, their_rows = stricter.evaluation.positions, usual.evaluation.positions
    for own, theirs in zip(stricter.losses, usual.losses, strict=True):
        mean = stricter.evidence.mean(own)
        if (excess := mean - usual.evidence.mean(theirs)) < _MATERIAL:
            continue
        if np.array_equal(np.sort(own_rows), np.sort(their_rows)):
            paired = theirs[np.argsort(their_rows)][np.argsort(np.argsort(own_rows))]
            margin = _STANDARD_ERRORS * stricter.evidence.standard_error(own - paired * 1.0)
        else:  # a loss is skewed, so its lower bound is found on a log scale
            own_margin = -mean * np.expm1(
                -_STANDARD_ERRORS * stricter.evidence.standard_error(own) / mean
            )
            margin = np.hypot(own_margin, _STANDARD_ERRORS * usual.evidence.standard_error(theirs))
        if excess > margin:
            return True
    return False


def _method(part: HeldOut) -> str:
    """The sentence on how the rows were held out."""
    count, folds = f"{len(part.rows):,}", len(np.unique(part.folds))
    rounds = f", in {folds} folds" if folds > 1 else ""
    if part.scheme == "later":
        ahead = f", up to {counted(part.horizon, part.period)} ahead" if part.horizon else ""
        basis = f"only on rows with an earlier {quoted(part.column)}{ahead}"
    elif part.scheme == "group":
        basis = f"on no row with the same {quoted(part.column)}"
    elif len(np.unique(part.units)) < len(part.units):
        basis = "without it, its duplicates or its group"
    else:
        basis = "without it"
    return f"Each of {count} rows was predicted by a model fitted and tuned {basis}{rounds}."


def _other(other: Evaluation, lead: Evaluation, first: Evaluation) -> OtherScore:
    """A score that does not lead, with its sentence. `first` is the score on random rows."""
    score, value = other.score, spelled_score(other.score.value)
    sentence = f"{METRIC_NAMES[score.metric]} on {SCHEME_NAMES[other.scheme]}"
    if other.column is not None:
        sentence += f" (by {quoted(other.column)})"
    sentence += f" is {value}"
    if other is first and lead.scheme != "random":
        name = quoted(lead.column)
        known = {
            "later": f"rows within the table's span of {name}",
            "group": f"rows whose {name} is already in the table",
        }
        sentence += f". That holds only for {known[lead.scheme]}"
    return OtherScore(other.scheme, other.column, score, other.rows, f"{sentence}.")


def _lone_classes(model: AutoPredictor) -> list[str]:
    """A note on the classes that have a single row or group."""
    if (classes := model.stored_rows().classes) is None:
        return []
    pairs = np.unique(np.column_stack([model.targets_, model.groups_]), axis=0)
    if not (lone := np.flatnonzero(np.bincount(pairs[:, 0]) == 1)).size:
        return []
    labels = listed(plain_values(classes[lone]), 5)
    return [f"Too rare to be both learned and scored, so always counted as missed: {labels}."]


def evaluate(
    model: ModelLike,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    by: Any = None,
) -> Evaluation:
    """Score a fitted classifier or regressor on a test table.

    Labels match the model's in any letter case or spacing, and `1`, `1.0` and `"1"` are one label.
    A label that the model never saw counts as an error. Rows with no target are left out.

    Parameters
    ----------
    model : fitted nearkin classifier or regressor, or a pipeline or search that ends in one
    X : table
    y : array-like
    groups : array-like, optional
        Rows of one group count as one piece of evidence, which widens the interval. By default,
        an Auto estimator's subject column.
    sample_weight : array-like, optional
        Each row's weight in every score.
    by : optional
        Also score each level of a column, which the model need not use: its name in `X`, a value
        for each row, or a list or table of several.
    """
    predictor, prepare = unwrap(model)
    if isinstance(predictor, AutoPredictor):
        test: _Test = _AutoTest(predictor, prepare(X))
    else:
        test = _Test(predictor, prepare(X))
    rows, groups = test.encoded, test.subjects() if groups is None else groups
    columns = segment_columns(by, lambda name: as_table(X).column(name), rows.shape[0])
    if test.stored.classes is None:
        actual, classes, notes = test.read_values(y), None, list[str]()
    else:
        actual, classes, notes = _read_labels(as_column(y), test.stored.classes)
    scored = Counted.among(rows.shape[0], actual, groups, sample_weight)
    if not len(kept := scored.positions):
        raise InputError("No row has both a target and a weight above 0, so none can be scored.")
    rows, actual = rows[kept], actual[kept].astype(float if classes is None else int)
    units = np.arange(len(kept)) if scored.groups is None else scored.groups.group_codes()
    if isinstance(rows, np.ndarray):
        units = leave_out_groups(rows, actual, units)
    method = f"The fitted model predicted {counted(len(kept), 'row')} of a test table."
    scored_rows = _ScoredRows(actual, Evidence(units, scored.weights), kept, method)
    covered = test.covered(kept, actual) if columns else None
    evaluation = _score_test(test, scored_rows, classes).with_segments(columns, covered)
    drift = test.drift
    notes += [*scored.notes, *_overlap(test.share_seen(rows)), *drift.notes(), *evaluation.notes]
    return replace(evaluation, notes=notes, drift=drift if drift.rows else None)


class _Test:
    """A test table and the model that is scored on it, asked only what any predictor can say."""

    def __init__(self, model: Predictor, X: Any) -> None:
        self.model, self.X, self.stored = model, X, model.stored_rows()
        self.drift = Drift()

    @property
    def encoded(self) -> Any:
        """The rows as numbers, by which duplicates are found."""
        return self.stored.encode(self.X)

    @property
    def prior(self) -> Amount:
        """The baseline's answer. It ignores the weights, which may only balance the classes."""
        return replace(self.stored, weights=None).overall

    def subjects(self) -> Column | None:
        """The groups to use where none are given."""
        return None

    def read_values(self, y: Any) -> np.ndarray:
        """A regression target as numbers, with NaN for a gap."""
        return read_target(as_column(y), "regression")[1]

    def estimates(self, rows: np.ndarray) -> np.ndarray:
        """The values or the probabilities for the rows at these positions."""
        queries = self.X.take(rows) if isinstance(self.X, Table) else _safe_indexing(self.X, rows)
        if isinstance(self.model, Classifier):
            estimates = self.model.predict_proba(queries)
        else:
            estimates = np.ravel(self.model.predict(queries))
        if isinstance(estimates, list) or len(estimates) != len(rows):
            raise InputError("The model predicts several targets. Fit one per target to score it.")
        return estimates

    def covered(self, rows: np.ndarray, actual: np.ndarray) -> np.ndarray | None:
        """Whether each row's interval or set holds its target, if the model gives any."""
        return None

    def baseline(self, count: int) -> tuple[np.ndarray, str | None]:
        """The obvious values for the rows that `estimates` was last given, and their name."""
        return np.full(count, self.prior), None

    def share_seen(self, encoded: Any) -> float:
        """The share of the scored rows that equal a training row."""
        return float((self.stored.index.nearest(encoded, 1)[0] == 0).mean())


class _AutoTest(_Test):
    """The same for an Auto predictor, which also knows its subjects and tallies the drift."""

    model: AutoPredictor

    def __init__(self, model: AutoPredictor, X: Any) -> None:
        super().__init__(model, as_table(X))
        self._seen = 0
        self._baseline: tuple[np.ndarray, str | None] = np.zeros(0), None

    @property
    def encoded(self) -> np.ndarray:
        return self.model.encode(self.X)

    @property
    def prior(self) -> Amount:
        return self.stored.overall

    def subjects(self) -> Column | None:
        found = self.model.group_column_
        names = [found] if isinstance(found, str) else found or []
        if not names or any(self.X.find(name) is None for name in names):
            return None
        codes = [self.X.column(name).group_codes() for name in names]
        return as_column(np.unique(codes, return_inverse=True, axis=1)[1].ravel())

    def read_values(self, y: Any) -> np.ndarray:
        return self.model.target_.encode(y)  # in the unit and the notation of training

    def estimates(self, rows: np.ndarray) -> np.ndarray:
        answer = self.model.assess(self.X.take(rows))
        self.drift.add(answer)
        self._baseline = answer.baseline, answer.baseline_name
        self._seen += int((answer.training_row >= 0).sum())
        return answer.prediction if answer.probabilities is None else answer.probabilities

    def covered(self, rows: np.ndarray, actual: np.ndarray) -> np.ndarray:
        def of(block: np.ndarray) -> np.ndarray:
            answer = self.model.assess(self.X.take(rows[block]), _COVERAGE)
            bounds = answer.sets if answer.interval is None else answer.interval
            return hold(np.asarray(bounds), actual[block])

        return np.concatenate([*map(of, row_blocks(np.arange(len(rows)), np.size(self.prior)))])

    def baseline(self, count: int) -> tuple[np.ndarray, str | None]:
        return self._baseline

    def share_seen(self, encoded: Any) -> float:
        return self._seen / len(encoded)  # counted by `estimates`, which has met each row once


def _score_test(test: _Test, scored_rows: _ScoredRows, classes: Any) -> _Scored:
    """Predict the scored rows of a test table, and score that beside the baseline."""
    rows, prior, rule = scored_rows.positions, test.prior, test.stored.rule
    if not isinstance(prior, np.ndarray):
        values, (baseline, name) = test.estimates(rows), test.baseline(len(rows))
        if (alone := np.isnan(values)).any():  # a radius may hold no training row
            warn(f"With no neighbour, so scored as the mean: {counted(int(alone.sum()), 'row')}.")
        return scored_rows.of_values(np.where(alone, baseline, values), baseline, name)
    baseline = np.broadcast_to(prior, (len(rows), len(prior)))
    predicted = RowProbabilities.joined(
        RowProbabilities.of(test.estimates(rows[block]), scored_rows.actual[block], prior, rule)
        for block in row_blocks(np.arange(len(rows)), len(prior))
    )
    return scored_rows.of_classes(
        predicted,
        RowProbabilities.of(baseline, scored_rows.actual, prior, rule),
        classes,
        prior,
        rule,
    )


def _read_labels(column: Column, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each row's class position (NaN for a gap), the classes with any new ones last, and notes."""
    places = class_positions(column, classes)
    new = np.flatnonzero(places == len(classes))
    if not np.any(places < len(classes)):
        raise InputError(
            f"No row has one of the model's labels ({listed(plain_values(classes), 5)}) in column "
            f"{listed([column.name])}. Check that it is the target."
        )
    if not len(new):
        return places, classes, []
    target, codes = read_target(column.take(new), "classification")
    places[new] += codes
    labels = plain_values(target.classes)
    note = f"Labels that the model never saw count as errors: {listed(labels, 5)}"
    every = np.array(plain_values(classes) + labels, dtype=object)
    return places, every, [f"{note} ({counted(len(new), 'row')})."]


def _overlap(share: float) -> list[str]:
    """A note, if a large share of the test rows equal training rows."""
    if share < _MANY_SEEN:
        return []
    return [
        f"{percent(share, 0)} of these rows match a training row in every column compared. "
        "If they are the same records, the score is too good."
    ]
