"""`nearkin fit` and `nearkin evaluate`."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearkin.auto import AutoClassifier, AutoRegressor
from nearkin.cli import summary
from nearkin.cli.console import note, show, show_json
from nearkin.cli.inputs import ReadOptions, Roles, load_predictor, needed_columns, read_parts
from nearkin.core.atomic import check_output
from nearkin.core.display import counted
from nearkin.core.errors import InputError
from nearkin.insight import evaluation as scoring
from nearkin.io.files import read_raw
from nearkin.storage import save
from nearkin.table import Table, read_target
from nearkin.table.text import quoted


class Outputs(NamedTuple):
    model: str | None
    report: str | None
    as_json: bool

    def check(self, inputs: list[str | None]) -> None:
        """Refuse now what would otherwise be refused after the work."""
        paths = [path for path in (self.model, self.report) if path is not None]
        for path in paths:
            check_output(path, inputs)
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise InputError("--out and --report name the same file. Give each its own.")


def fit(
    path: str,
    options: ReadOptions,
    roles: Roles,
    task: str | None,
    fixed: dict[str, Any],
    test_path: str | None,
    outputs: Outputs,
) -> None:
    outputs.check([path, test_path])
    parts = read_parts(path, options, roles)
    target, values = read_target(parts.y, task)
    test = None if test_path is None else read_raw(test_path, options, [target.name])
    test_y = None if test is None else test.column(target.name)
    estimator = AutoClassifier if target.task == "classification" else AutoRegressor
    model = estimator(kinds=parts.kinds, id_column=parts.id_column, **fixed)
    model.fit(parts.X, parts.y, groups=parts.groups)
    if test is None:
        evaluation = scoring.assess(model)
    else:
        groups = test.column(roles.group) if roles.group and test.find(roles.group) else None
        evaluation = scoring.evaluate(model, test, test_y, groups)
    if outputs.model is not None:
        save(model, outputs.model)
    _report(outputs, model, evaluation, test, test_path or path)
    unlabelled = int(np.isnan(values).sum())
    described = summary.describe_fit(model, target, parts, len(values) - unlabelled, unlabelled)
    if outputs.as_json:
        show_json(described | {"scored_rows": evaluation.rows} | _without_rows(evaluation))
        note(*summary.leak_warnings(described))
    else:
        show(*summary.fit_parts(described), "", *summary.evaluation_parts(evaluation))
    if outputs.model is None:
        note("The model was not saved. Add --out MODEL to keep it.")
    else:
        note(
            f"Saved {outputs.model}, which holds the {counted(described['rows'], 'training row')}."
        )


def evaluate(
    model_path: str, path: str, options: ReadOptions, roles: Roles, outputs: Outputs
) -> None:
    outputs.check([model_path, path])
    model = load_predictor(model_path)
    name = roles.target or model.stored_rows().target_name
    table = read_raw(path, options, [*needed_columns(model), name])
    if roles.target is None and table.find(name) is None:
        raise InputError(
            f"{table.source.name} has no column {quoted(name)}, the target to score against. Name "
            "another with --target, or use nearkin predict."
        )
    groups = None if roles.group is None else table.column(roles.group)
    evaluation = scoring.evaluate(model, table, table.column(name), groups)
    _report(outputs, model, evaluation, table, path)
    if outputs.as_json:
        show_json(evaluation.to_dict())
    else:
        show(*summary.evaluation_parts(evaluation))


def _without_rows(evaluation: scoring.Evaluation) -> dict[str, Any]:
    return {key: value for key, value in evaluation.to_dict().items() if key != "rows"}


def _report(
    outputs: Outputs, model: Any, evaluation: scoring.Evaluation, test: Table | None, path: str
) -> None:
    if outputs.report is not None:
        from nearkin.report import write_report

        source = None if path == "-" else Path(path).name
        write_report(outputs.report, model, evaluation, test, source=source)
        note(f"Wrote {outputs.report}, which shows real rows.")
