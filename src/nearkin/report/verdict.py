"""The top of the report, in words."""

from dataclasses import dataclass
from typing import Any

from nearkin.core.display import counted, figure, percent, printable
from nearkin.insight.evaluation import Evaluation


@dataclass(frozen=True)
class Verdict:
    claim: str
    contrast: str
    figures: list[tuple[str, str]]  # a number and what it is, the score first
    notes: list[str]


def verdict(model: Any, evaluation: Evaluation) -> Verdict:
    score, errors = evaluation.score, evaluation.errors
    if errors is None:
        worded, name = percent, "accuracy"
        claim = f"The model is right for {percent(score.value)} of rows."
        contrast = f"Always answering the commonest class is right for {percent(score.baseline)}."
    else:
        worded, name = _r2, "R², the share of variance explained"
        claim = f"The model is off by {figure(errors.mae)} on average."
        contrast = f"Always answering the mean is off by {figure(errors.baseline_mae)}."
    figures = [
        (worded(score.value), name),
        (f"{worded(score.low)} to {worded(score.high)}", "95% interval"),
        (worded(score.baseline), "baseline"),
        (f"{evaluation.rows:,}", "rows scored"),
    ]
    notes = [*evaluation.notes, *_leaks(getattr(model, "leaks_", {}))]
    if not score.beats_baseline:
        notes.insert(0, "These rows do not show that the model is better than the baseline.")
    return Verdict(claim, contrast, figures, notes)


def _r2(share: float | None, decimals: int = 3) -> str:
    return figure(None) if share is None else f"{round(share, decimals) + 0.0:.{decimals}f}"


def _leaks(leaks: dict[str, float]) -> list[str]:
    if not leaks:
        return []
    names = printable(", ".join(leaks), 200)
    return [
        f"{counted(len(leaks), 'column')} can give the target away almost alone: {names}. "
        "Check that this is known at the time of predicting."
    ]
