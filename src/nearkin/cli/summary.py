"""What `fit` and `evaluate` print."""

from typing import Any

from rich.text import Text

from nearkin.cli.console import heading
from nearkin.cli.inputs import Parts
from nearkin.core.display import cell, counted, figure, percent, text_table
from nearkin.core.python_values import jsonable
from nearkin.explain.protocols import AutoPredictor
from nearkin.insight.evaluation import MEASURE_NAMES, Evaluation
from nearkin.insight.evaluation.result import METRIC_NAMES, SCORE_ON, spelled_score
from nearkin.insight.evaluation.segments import as_tables
from nearkin.table import Target
from nearkin.table.text import listed, quoted

_FLAGS = {"ignored": "--ignore", "group": "--group", "row weight": "--row-weight"}
_MOST_CLASSES = 30


def describe_fit(
    model: AutoPredictor, target: Target, parts: Parts, unlabelled: int
) -> dict[str, Any]:
    """The fitted model, in JSON's types."""
    weights = model.feature_weights_
    columns = {
        name: {
            "name": name,
            "kind": role,
            "used": False,
            "reason": f"named by {_FLAGS[role]}",
            "weight": 0.0,
        }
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
        "rows": len(model.targets_),
        "rows_without_target": unlabelled,
        "columns": [columns[name] for name in parts.whole.names if name in columns],
        "time_column": model.time_column_,
        "group_column": model.group_column_,
        "settings": {key: model.selection_[key] for key in settings},
        "pairs": model.selection_.get("pairs", []),
        "monotonic": parts.monotonic or {},
        "likely_leaks": list(model.leaks_),
    })  # fmt: skip


def _leaks(fit: dict[str, Any]) -> list[str]:
    return [
        f"Likely leak: {quoted(name)} all but gives the target away. If it is not known when you "
        "predict, leave it out with --ignore."
        for name in fit["likely_leaks"]
    ]


def _monotone(fit: dict[str, Any], labels: list[Any] | None) -> list[str]:
    """The promises of monotone columns. They name the class, since it is easily mistaken."""
    subject = "prediction" if labels is None else f"chance of {quoted(labels[-1])}"
    sides = [
        (word, [name for name, own in fit["monotonic"].items() if own == direction])
        for direction, word in ((1, "falls"), (-1, "rises"))
    ]
    return [f"The {subject} never {word} with a rise in {listed(x)}." for word, x in sides if x]


def fit_parts(fit: dict[str, Any], labels: list[Any] | None, forecasts: bool) -> list[Any]:
    title = (
        f"{fit['task'].capitalize()} of {quoted(fit['target'])} from {counted(fit['rows'], 'row')}"
    )
    parts: list[Any] = [heading(title), f"Why this task: {fit['task_reason']}."]
    lines = [
        (c["name"], c["kind"], percent(c["weight"]) if c["used"] else "not used", c["reason"])
        for c in sorted(fit["columns"], key=lambda c: (not c["used"], -c["weight"]))
    ]
    parts += ["", text_table(("column", "kind", "weight", "why"), lines, numbers=[2]), ""]
    if fit["pairs"]:
        parts.append(f"Also compared by: {', '.join(fit['pairs'])}.")
    parts += [*_leaks(fit), *_monotone(fit, labels), f"Settings: {fit['settings']['description']}"]
    if forecasts:
        parts.append(
            "These weights and settings are for rows within the table's span of time. Later rows "
            "have a model of their own, which starts from the past."
        )
    return parts


def evaluation_parts(evaluation: Evaluation) -> list[Any]:
    score, classifies = evaluation.score, evaluation.task == "classification"
    headline = f"{METRIC_NAMES[score.metric]} {spelled_score(score.value)}{evaluation.scope}"
    if score.low is not None:
        headline += f" (95% interval {spelled_score(score.low)} to {spelled_score(score.high)})"
    answer = evaluation.baseline_answer
    baseline = f"Baseline {spelled_score(score.baseline)}, from always answering {answer}."
    parts = [heading(headline), f"{baseline} {evaluation.verdict}", evaluation.method]
    parts += [
        f"{other.sentence} If such rows will come, use --score-on {SCORE_ON[other.scheme]}."
        for other in evaluation.other_scores
    ]
    parts += [*filter(None, [evaluation.threshold_sentence]), *evaluation.notes, ""]
    if classifies:
        parts += [_measures(evaluation), "", *_class_parts(evaluation), *_thresholds(evaluation)]
    else:
        parts += _error_parts(evaluation)
    return parts + _segments(evaluation)


def _segments(evaluation: Evaluation) -> list[Any]:
    """Each figure stands above its interval, so that the table fits a terminal."""
    parts: list[Any] = []
    for header, lines in as_tables(evaluation.segments):
        cells = ([Text.assemble(x, (y and f"\n{y}", "dim")) for x, y in line] for line in lines)
        parts += ["", text_table(header, cells, range(1, len(header)))]
    return parts and [*parts, evaluation.segments_sentence]


def _measures(evaluation: Evaluation) -> Any:
    score, label = evaluation.score, evaluation.positive_label
    lines = [
        (name, spelled_score(score.measures[key]), spelled_score(score.measure_baselines[key]))
        for key, name in MEASURE_NAMES.items()
    ]
    about = "probabilities" if label is None else f"probability of {cell(label, 30)}"
    return text_table((about, "model", "baseline"), lines, numbers=[1, 2])


def _thresholds(evaluation: Evaluation) -> list[Any]:
    if len(evaluation.thresholds) < 2:
        return []
    label = cell(evaluation.thresholds[0].label, 30)
    lines = [
        (f"{label}={t.threshold:g}", percent(t.flagged), percent(t.recall), percent(t.precision))
        for t in evaluation.thresholds
    ]
    header = ("--threshold", "rows flagged", "recall", "precision")
    return ["", text_table(header, lines, numbers=[1, 2, 3])]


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
        f"{overall} {evaluation.totals_sentence}".strip(),
        "",
        text_table(("actual value", "rows", "mean error", "bias"), lines, numbers=[1, 2, 3]),
    ]
