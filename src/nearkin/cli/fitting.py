"""The work of `nearkin fit` and `nearkin evaluate`: read, fit, save, score and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearkin.auto import AutoClassifier, AutoRegressor
from nearkin.cli import summary
from nearkin.cli.console import note, show, show_json, withholding
from nearkin.cli.inputs import Roles, load_predictor, read_parts, row_weights
from nearkin.core.atomic import check_apart, check_output
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.explain.protocols import Predictor
from nearkin.insight import evaluation as scoring
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.storage import save
from nearkin.table import Table, read_target
from nearkin.table.text import quoted


class Outputs(NamedTuple):
    """The files that a command is to write, and whether it prints JSON."""

    model: str | None
    report: str | None
    report_rows: bool
    as_json: bool

    def check(self, inputs: list[str | None]) -> None:
        """Refuse now what would otherwise be refused after the work."""
        if self.report is None and not self.report_rows:
            raise InputError("--no-rows is for the report. Add --report FILE.html.")
        check_apart(self.model, self.report, "--out and --report")
        if self.model is not None:
            check_output(self.model, inputs, "model")
        if self.report is not None:
            check_output(self.report, inputs, "report")


def fit(
    path: str,
    options: ReadOptions,
    roles: Roles,
    task: str | None,
    settings: dict[str, Any],
    test_path: str | None,
    score_on: str | None,
    outputs: Outputs,
) -> None:
    outputs.check([path, test_path])
    parts = read_parts(path, options, roles)
    if roles.exposure is not None:
        if task == "classification":
            raise InputError("--exposure is for a count or an amount, not for classification.")
        task, settings = "regression", settings | {"exposure_column": roles.exposure}
    target, values = read_target(parts.y, task)
    if "threshold" in settings and target.task != "classification":
        raise InputError(
            f"--threshold is for classes, and {quoted(target.name)} is a number to predict.", "task"
        )
    by = [parts.whole.column(name) for name in roles.by] if test_path is None else []
    test = None if test_path is None else _read_test(test_path, options, target.name, roles)
    estimator = AutoClassifier if target.task == "classification" else AutoRegressor
    model = estimator(
        kinds=parts.kinds, id_column=parts.id_column, monotonic=parts.monotonic, **settings
    )
    with withholding([] if outputs.as_json else ["leak"]):  # the summary names leaks itself
        model.fit(parts.X, parts.y, groups=parts.groups, sample_weight=parts.row_weights)
    described = summary.describe_fit(model, target, parts, int(np.isnan(values).sum()))
    if outputs.model is not None:  # before scoring, which is slow and may be interrupted
        save(model, outputs.model)
        note(
            f"Saved {outputs.model}, which holds the {counted(described['rows'], 'training row')}."
        )
    evaluation = (
        scoring.assess(model, score_on, by=by) if test is None else scoring.evaluate(model, **test)
    )
    _report(outputs, model, evaluation, None if test is None else test["X"], test_path or path)
    if outputs.as_json:
        counts = {"scored_rows": evaluation.rows, "rows": described["rows"]}
        show_json(described | evaluation.to_dict() | counts)
    else:
        fitted = summary.fit_parts(
            described, model.stored_rows().labels, evaluation.is_of_later_rows
        )
        show(*fitted, "", *summary.evaluation_parts(evaluation))
    if outputs.model is None:
        note("The model was not saved. Add --out MODEL to keep it.")


def evaluate(
    model_path: str, path: str, options: ReadOptions, roles: Roles, outputs: Outputs, device: str
) -> None:
    outputs.check([model_path, path])
    model = load_predictor(model_path, device)
    stored = model.stored_rows()
    name = roles.target or stored.target_name
    table = read_raw(path, options, [*stored.required_names, name])
    if roles.target is None and table.find(name) is None:
        raise InputError(
            f"{table.source.name} has no column {quoted(name)}, the target to score against. Name "
            "another with --target, or use nearkin predict."
        )
    test = _test_parts(table, name, roles.group, roles.row_weight, roles.by)
    evaluation = scoring.evaluate(model, **test)
    _report(outputs, model, evaluation, table, path)
    if outputs.as_json:
        show_json(evaluation.to_dict())
    else:
        show(*summary.evaluation_parts(evaluation))


def _read_test(path: str, options: ReadOptions, target: str, roles: Roles) -> dict[str, Any]:
    """The table of `fit --test`, which need not have the groups or the weights."""
    table = read_raw(path, options, [target])
    group, row_weight = (name and table.find(name) for name in (roles.group, roles.row_weight))
    if roles.row_weight and not row_weight:
        warn(f"The test table has no column {quoted(roles.row_weight)}, so its rows count equally.")
    return _test_parts(table, target, group, row_weight, roles.by)


def _test_parts(
    table: Table, target: str, group: str | None, weight: str | None, by: Sequence[str]
) -> dict[str, Any]:
    y, groups = table.column(target), None if group is None else table.column(group)
    weights, columns = row_weights(table, weight), [table.column(name) for name in by]
    return {"X": table, "y": y, "groups": groups, "sample_weight": weights, "by": columns}


def _report(
    outputs: Outputs,
    model: Predictor,
    evaluation: scoring.Evaluation,
    test: Table | None,
    path: str,
) -> None:
    if outputs.report is not None:
        from nearkin.report import write_report

        source = None if path == "-" else Path(path).name
        write_report(
            outputs.report, model, evaluation, test, source=source, rows=outputs.report_rows
        )
        shown = "real rows" if outputs.report_rows else "no row of the data"
        note(f"Wrote {outputs.report}, which shows {shown}.")
