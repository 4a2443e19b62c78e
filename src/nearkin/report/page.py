"""The contents of the report: its verdict, explained predictions and suspects, for page.html."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nearkin import __version__
from nearkin.core import progress
from nearkin.core.atomic import FilePath, atomic
from nearkin.core.display import cell, counted, figure, percent, printable
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Answer
from nearkin.explain.protocols import AutoPredictor, ModelLike, Predictor, unwrap
from nearkin.explain.rendering import filled
from nearkin.explain.result import Explanation
from nearkin.insight.audit.auditing import suspects_among, training_suspects
from nearkin.insight.audit.findings import HEADINGS, Finding
from nearkin.insight.evaluation import MEASURE_NAMES, Evaluation
from nearkin.insight.evaluation.result import spelled_score
from nearkin.insight.evaluation.segments import as_tables
from nearkin.plots.models import rows_of
from nearkin.plots.style import sample
from nearkin.report.pictures import effects, pictures

_LOPSIDED = 0.8  # once one class has this share of the rows, accuracy says little

_AUDITED = 3000  # rows; auditing all of a large table would take longer than fitting it
_CANDIDATES = 40  # rows, from which the two explained predictions are chosen
_LISTED = 5  # neighbours of each


@dataclass(frozen=True)
class Verdict:
    """The top of the report: how good the model is, in sentences and a few figures."""

    claim: str
    contrast: str
    figures: list[tuple[str, str]]  # a number and what it is, the main one first
    notes: list[str]
    gauge: bool  # whether the score is worth drawing beside its baseline


def _verdict(evaluation: Evaluation, leaks: dict[str, float]) -> Verdict:
    """The verdict leads with accuracy or the mean error, or with ROC AUC if one class dominates."""
    score, errors, scope = evaluation.score, evaluation.errors, evaluation.scope
    worded: Callable[[float | None], str]
    if errors is None:
        worded, name = percent, "accuracy"
        claim = f"The model is right {percent(score.value)} of the time{scope}."
        contrast = f"Always answering the commonest class is right for {percent(score.baseline)}."
    else:
        worded, name = spelled_score, "R², the share of variance explained"
        answer = evaluation.baseline_name or "the mean"
        claim = f"On average, the model is off by {figure(errors.mae)}{scope}."
        contrast = f"Always answering {answer} is off by {figure(errors.baseline_mae)}."
    figures = [
        (worded(score.value), name),
        (f"{worded(score.low)} to {worded(score.high)}", "95% interval"),
        (worded(score.baseline), "baseline"),
        (f"{evaluation.rows:,}", "rows scored"),
    ]
    if score.low is None:
        del figures[1]
    auc, label = score.measures.get("roc_auc"), evaluation.positive_label
    lopsided = auc is not None and label is not None and (score.baseline or 0) >= _LOPSIDED
    if lopsided:
        claim = (
            f"Given a row that is {cell(label, 40)} and one that is not, the model tells which is "
            f"which {percent(auc, 0)} of the time{scope}."
        )
        contrast = "Guessing does so 50% of the time."
        baseline = (worded(score.baseline), "accuracy of the commonest class")
        figures = [(spelled_score(auc), "ROC AUC"), figures[0], baseline, figures[-1]]
    notes = [*evaluation.notes, *_leaks(leaks)]
    if score.beats_baseline:
        contrast += f" {evaluation.verdict}"
    else:
        notes.insert(0, evaluation.verdict)
    return Verdict(claim, contrast, figures, notes, gauge=score.low is not None and not lopsided)


def _leaks(leaks: dict[str, float]) -> list[str]:
    if not leaks:
        return []
    names = printable(", ".join(leaks), 200)
    return [
        f"{counted(len(leaks), 'column')} can give the target away almost alone: {names}. "
        "Check that this is known at the time of predicting."
    ]


def write_report(
    path: FilePath,
    model: ModelLike,
    evaluation: Evaluation,
    test: Any = None,
    *,
    source: str | None = None,
    rows: bool = True,
) -> None:
    """Write one HTML page about a model. It needs no network.

    Parameters
    ----------
    path : str or path
    model : fitted classifier or regressor, or a search or pipeline that holds one
    evaluation : Evaluation
        From `assess(model)` or `evaluate(model, test, y)`.
    test : table, optional
        The table that `evaluate` was given.
    source : str, optional
        The name of the data, for the heading.
    rows : bool
        Whether to show real rows, as explained predictions, suspects and dots.
    """
    predictor, prepare = unwrap(model)
    stored, test = predictor.stored_rows(), None if test is None else prepare(test)
    auto = predictor if isinstance(predictor, AutoPredictor) else None
    columns = [(x, auto.feature_weights_[x.name]) for x in auto.columns_] if auto else []
    with progress.task("Writing the report"), atomic(path, kind="report") as file:
        page = filled(
            "report/page.html",
            version=__version__,
            source=source,
            target=stored.target_name,
            training_rows=len(stored.targets),
            tested=test is not None,
            evaluation=evaluation,
            verdict=_verdict(evaluation, auto.leaks_ if auto else {}),
            measures=MEASURE_NAMES,
            segments=[*as_tables(evaluation.segments)],
            monotone=auto and auto.get_params()["monotonic"],
            used=sorted((pair for pair in columns if pair[0].used), key=lambda pair: -pair[1]),
            unused=[column for column, _ in columns if not column.used],
            selection=auto and auto.selection_,
            recipe=repr(predictor),
            pictures=pictures(predictor, auto, evaluation, rows),
            effects=effects(auto) if auto else {},
            rows=rows,
            explained=_explained(predictor, auto, evaluation, test) if rows else [],
            suspects=_suspects(auto, evaluation, test) if auto and rows else None,
            headings=HEADINGS,
            audited=_AUDITED,
        )
        file.write(page.encode())


def _explained(
    model: Predictor, auto: AutoPredictor | None, evaluation: Evaluation, test: Any
) -> list[tuple[str, Any, Explanation]]:
    """A middling and a bad prediction: a caption, the actual target and the explanation."""
    shuffled = sample(evaluation.rows, evaluation.rows)
    wrong = shuffled[(evaluation.actual != evaluation.predicted)[shuffled]]
    picked = np.union1d(shuffled[:_CANDIDATES], wrong[:5])  # a good model's errors are rare
    rows, actual = evaluation.positions[picked], plain_values(evaluation.actual[picked])
    if test is not None:
        explanation = model.explain(rows_of(test, rows), limit=_LISTED)
    elif auto is not None:
        explanation = auto.explain_training(auto.stored_rows().rows_numbered(rows), limit=_LISTED)
    else:
        raise InputError("Give the test table that the model was evaluated on.")
    explanation = explanation.renumbered(rows)
    order = np.argsort(
        [*map(partial(_error, explanation.classes), explanation, actual)], kind="stable"
    )
    chosen = {"A typical case": order[(len(order) - 1) // 2], "A hard case": order[-1]}
    return [(caption, actual[at], explanation[at : at + 1]) for caption, at in chosen.items()]


def _error(classes: list[Any] | None, answer: Answer, actual: Any) -> float:
    """How far an estimate is from the truth: the absolute error, summed over any classes."""
    truth = actual if classes is None else np.array([label == actual for label in classes])
    return float(np.abs(answer.estimate - truth).sum())


def _suspects(model: AutoPredictor, evaluation: Evaluation, test: Any) -> list[Finding]:
    """The audit's findings among the test rows, or among the training rows if there are none."""
    if test is None:
        return training_suspects(model, _AUDITED)
    return suspects_among(model, test, evaluation, _AUDITED)
