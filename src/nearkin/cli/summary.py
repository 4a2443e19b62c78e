"""What `fit` and `evaluate` print."""

from typing import Any

from nearkin.cli.console import heading
from nearkin.cli.inputs import Parts
from nearkin.core.display import cell, counted, figure, percent, text_table
from nearkin.core.python_values import jsonable
from nearkin.insight.evaluation import Evaluation
from nearkin.table import Target
from nearkin.table.text import quoted

_SET_ASIDE = {"ignored": "named by --ignore", "group": "named by --group"}
_MOST_CLASSES = 30


def describe_fit(
    model: Any, target: Target, parts: Parts, rows: int, unlabelled: int
) -> dict[str, Any]:
    """The fitted model, in JSON's types."""
    weights = model.feature_weights_
    columns = {
        name: {"name": name, "kind": role, "used": False, "reason": _SET_ASIDE[role], "weight": 0.0}
        for name, role in parts.set_aside.items()
    }
    for column in model.columns_:
        described = {key: getattr(column, key) for key in ("name", "kind", "used", "reason")}
        columns[column.name] = described | {"weight": weights.get(column.name, 0.0)}
    settings = ("model", "description", "n_neighbors", "metric", "weights")
    return jsonable({
        "task": target.task,
        "task_reason": target.reason,
        "target": target.name,
        "rows": rows,
        "rows_without_target": unlabelled,
        "columns": [columns[name] for name in parts.order if name in columns],
        "settings": {key: model.selection_[key] for key in settings},
        "likely_leaks": list(model.leaks_),
    })  # fmt: skip


def leak_warnings(fit: dict[str, Any]) -> list[str]:
    return [
        f"Likely leak: {quoted(name)} all but gives the target away. If it is not known when you "
        "predict, leave it out with --ignore."
        for name in fit["likely_leaks"]
    ]


def fit_parts(fit: dict[str, Any]) -> list[Any]:
    title = (
        f"{fit['task'].capitalize()} of {quoted(fit['target'])} from {counted(fit['rows'], 'row')}"
    )
    parts: list[Any] = [heading(title), f"Why this task: {fit['task_reason']}."]
    if fit["rows_without_target"]:
        parts.append(
            f"Left out for having no target: {counted(fit['rows_without_target'], 'row')}."
        )
    lines = [
        (c["name"], c["kind"], percent(c["weight"]) if c["used"] else "not used", c["reason"])
        for c in sorted(fit["columns"], key=lambda c: (not c["used"], -c["weight"]))
    ]
    parts += ["", text_table(("column", "kind", "weight", "why"), lines, numbers=[2]), ""]
    return [*parts, *leak_warnings(fit), f"Settings: {fit['settings']['description']}"]


def evaluation_parts(evaluation: Evaluation) -> list[Any]:
    score, classifies = evaluation.score, evaluation.task == "classification"

    def spelled(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.3f}"

    headline = f"{'Accuracy' if classifies else 'R²'} {spelled(score.value)}"
    if score.low is not None:
        headline += f" (95% interval {spelled(score.low)} to {spelled(score.high)})"
    guess = "the commonest class" if classifies else "the mean"
    baseline = f"Baseline {spelled(score.baseline)}, from always answering {guess}."
    if not score.beats_baseline:
        baseline += " The model is not clearly better."
    details = _class_parts(evaluation) if classifies else _error_parts(evaluation)
    return [heading(headline), baseline, evaluation.method, *evaluation.notes, "", *details]


def _class_parts(evaluation: Evaluation) -> list[Any]:
    classes, parts = evaluation.classes, []
    if len(classes) > _MOST_CLASSES:
        parts.append(f"The {_MOST_CLASSES} of {len(classes):,} classes with the lowest recall:")
        classes = sorted(classes, key=lambda c: 2 if c.recall is None else c.recall)[:_MOST_CLASSES]
    lines = [
        (cell(c.label), f"{c.rows:,}", percent(c.recall), percent(c.precision)) for c in classes
    ]
    return [*parts, text_table(("class", "rows", "recall", "precision"), lines, numbers=[1, 2, 3])]


def _error_parts(evaluation: Evaluation) -> list[Any]:
    errors = evaluation.errors
    assert errors is not None
    overall = (
        f"In the target's units: mean absolute error {figure(errors.mae)} (baseline "
        f"{figure(errors.baseline_mae)}), median {figure(errors.median)}, "
        f"RMSE {figure(errors.rmse)}."
    )
    lines = [
        (f"{figure(r.low, 4)} to {figure(r.high, 4)}", f"{r.rows:,}", figure(r.mae), figure(r.bias))
        for r in evaluation.ranges
    ]
    return [
        overall,
        "",
        text_table(("actual value", "rows", "mean error", "bias"), lines, numbers=[1, 2, 3]),
    ]
