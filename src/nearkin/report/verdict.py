"""The top of the report, in words."""

from collections.abc import Callable
from dataclasses import dataclass

from nearkin.core.display import cell, counted, figure, percent, printable
from nearkin.insight.evaluation import Evaluation
from nearkin.insight.evaluation.result import spelled_score

_LOPSIDED = 0.8  # once one class has this share of the rows, accuracy says little


@dataclass(frozen=True)
class Verdict:
    claim: str
    contrast: str
    figures: list[tuple[str, str]]  # a number and what it is, the main one first
    notes: list[str]
    gauge: bool  # whether the score is worth drawing beside its baseline


def verdict(evaluation: Evaluation, leaks: dict[str, float]) -> Verdict:
    score, errors, scope = evaluation.score, evaluation.errors, evaluation.scope
    worded: Callable[[float | None], str]
    if errors is None:
        worded, name = percent, "accuracy"
        claim = f"The model is right {percent(score.value)} of the time{scope}."
        contrast = f"Always answering the commonest class is right for {percent(score.baseline)}."
    else:
        worded, name = spelled_score, "R², the share of variance explained"
        claim = f"On average, the model is off by {figure(errors.mae)}{scope}."
        contrast = f"Always answering the mean is off by {figure(errors.baseline_mae)}."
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
