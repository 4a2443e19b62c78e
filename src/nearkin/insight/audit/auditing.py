"""The entry points of the audit: for a table, a fitted model, or a test table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearkin.auto import AutoClassifier, AutoRegressor
from nearkin.core import progress
from nearkin.core.python_values import plain_values
from nearkin.estimators.raw_tables import check_comparable, given_kinds
from nearkin.explain.protocols import AutoPredictor
from nearkin.explain.rows import Row
from nearkin.insight.audit.findings import Audit, Finding
from nearkin.insight.audit.outliers import find_outliers
from nearkin.insight.audit.targets import conflict_findings, wrong_labels
from nearkin.insight.evaluation import Evaluation
from nearkin.search import check_device
from nearkin.table import Schema, Table, as_table, read_target
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.worded_columns import free_texts
from nearkin.validation.duplicates import equal_rows


@dataclass(frozen=True, eq=False)
class _Audited:
    """The rows under audit: encoded for the checks, and with all it takes to show one."""

    schema: Schema
    rows: np.ndarray
    numbers: np.ndarray
    ids: list[Any] | None
    targets: list[Any] | None
    texts: Callable[[int], dict[str, Any]]  # a row's free text, which its encoding does not hold
    most: int | None = None  # only this many of the first rows are checked, against all

    @cached_property
    def equals(self) -> np.ndarray:
        """A number per row, which equal rows share."""
        return equal_rows(self.rows)

    @classmethod
    def of_table(
        cls, schema: Schema, table: Table, numbers: np.ndarray, ids: Any, targets: Any = None
    ) -> "_Audited":
        rows, columns = schema.encode(table), free_texts(schema, table)

        def texts(place: int) -> dict[str, Any]:
            return {name: cells[place] for name, cells in columns.items()}

        return cls(schema, rows, numbers, ids, targets, texts)

    @classmethod
    def of_model(cls, model: AutoPredictor) -> "_Audited":
        """The model's training rows, in its own order."""
        stored, schema = model.stored_rows(), model.schema_
        ids = None if stored.ids is None else plain_values(stored.ids)
        targets = model.targets_ if stored.classes is None else stored.classes[model.targets_]
        names = [field.name for field in schema.used if isinstance(field, FreeTextField)]

        def texts(place: int) -> dict[str, Any]:
            cells = stored.decode(np.array([place])) if names else {}
            return {name: cells[name][0] for name in names}

        return cls(schema, model.rows_, model.row_numbers_, ids, plain_values(targets), texts)

    def row_at(self, place: int) -> Row:
        cells = self.schema.decode(self.rows[place : place + 1])
        return Row(
            row=int(self.numbers[place]),
            id=self.ids[place] if self.ids else None,
            target=self.targets[place] if self.targets else None,
            values={name: column[0] for name, column in cells.items()} | self.texts(place),
        )


def audit(
    X: Any,
    y: Any = None,
    *,
    task: str | None = None,
    groups: Any = None,
    kinds: Mapping[Any, Any] | None = None,
    id_column: str | int | None = None,
    device: str = "cpu",
) -> Audit:
    """Rank likely wrong labels, duplicates that disagree, and outliers.

    Each target is judged by an Auto estimator's prediction for its row, made without that row,
    its duplicates and its group. Without `y`, only outliers are sought.

    Parameters
    ----------
    X : table
    y : array-like, optional
        Labels or values. A row with none can still be an outlier.
    task : {"classification", "regression"}, optional
        By default, inferred from `y`.
    groups : array-like, optional
        Rows of one group do not vouch for each other's targets.
    kinds : mapping, optional
        Kinds of columns, as for the Auto estimators.
    id_column : str or int, optional
        A column that names the rows in the findings, and is not compared.
    device : {"cpu", "cuda"}, default="cpu"
        Where the search runs. An NVIDIA GPU gives the same answers, and needs the `gpu` extra.

    Returns
    -------
    Audit
        Its `findings` name each suspect row and the neighbours that say so, and `to_frame` ranks
        every row.

    Examples
    --------
    >>> x = [[0.1], [0.2], [0.4], [0.5], [0.7], [0.8], [0.9], [90.0]]
    >>> [(finding.issue, finding.row) for finding in audit(x).findings]
    [('outlier', 7)]
    """
    check_device(device)
    table = as_table(X)
    asked, id_name = given_kinds(table, kinds, id_column)
    numbers, ids = np.arange(len(table)), table.column(id_name).texts() if id_name else None
    if y is None:
        check_comparable(schema := Schema.infer(table, asked))
        scores, outliers = _outliers(_Audited.of_table(schema, table, numbers, ids), device)
        return Audit(outliers, None, scores, None, ids)

    target, values = read_target(y, task)
    kind = AutoClassifier if target.task == "classification" else AutoRegressor
    # A row is judged among the table's own, so no model for later rows or new subjects is needed.
    model = kind(
        kinds=kinds, id_column=id_column, time_column=None, group_column=None, device=device
    )
    model.fit(table, y, groups=groups)
    own = _Audited.of_model(model)
    label_scores = np.full(len(table), np.nan)
    label_scores[own.numbers], findings = _labels_and_conflicts(model, own)
    targets = target.field.decode(values)
    scores, outliers = _outliers(
        _Audited.of_table(own.schema, table, numbers, ids, targets), device
    )
    return Audit(findings + outliers, label_scores, scores, targets, ids)


def training_suspects(model: AutoPredictor, most: int) -> list[Finding]:
    """What `audit` finds in up to `most` random rows of a fitted Auto estimator."""
    audited = replace(_Audited.of_model(model), most=most)  # the model keeps its rows shuffled
    return _labels_and_conflicts(model, audited)[1] + _outliers(audited, model.device)[1]


def suspects_among(
    model: AutoPredictor, X: Any, evaluation: Evaluation, most: int
) -> list[Finding]:
    """Of up to `most` random test rows, those whose targets the training rows contradict."""
    classes, actual = model.stored_rows().classes, evaluation.actual
    targets = actual if classes is None else pd.Index(classes, dtype=object).get_indexer(actual)
    known = np.flatnonzero(np.isfinite(targets) if classes is None else targets >= 0)
    known = np.random.default_rng(0).permutation(known)[:most]
    numbers = evaluation.positions[known]
    table = as_table(X).take(numbers)
    ids = model.schema_.find(table, model.stored_rows().id_name)
    names, labels = None if ids is None else ids.texts(), plain_values(actual[known])
    audited = _Audited.of_table(model.schema_, table, numbers, names, labels)
    return wrong_labels(model, table, targets[known], audited.row_at)[1]


def _labels_and_conflicts(
    model: AutoPredictor, audited: _Audited
) -> tuple[np.ndarray, list[Finding]]:
    with progress.task("Checking each row's target"):
        scores, findings = wrong_labels(model, None, model.targets_[: audited.most], audited.row_at)
    return scores, findings + conflict_findings(
        audited.equals, model.targets_, scores, audited.row_at
    )


def _outliers(audited: _Audited, device: str) -> tuple[np.ndarray, list[Finding]]:
    with progress.task("Looking for outliers"):
        checked = len(audited.rows[: audited.most])
        return find_outliers(
            audited.schema, audited.rows, audited.equals, checked, audited.row_at, device
        )
