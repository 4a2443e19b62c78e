"""From what `fit` is given to a training set, with a warning for whatever is left out of it."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.auto.fitting.structure import (
    AUTO,
    counting_time,
    settle_subject,
    settle_time,
)
from nearkin.auto.layout import Layout
from nearkin.auto.originals import Originals
from nearkin.auto.training_set import TrainingSet
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.estimators.raw_tables import check_comparable, given_kinds
from nearkin.plain.encoding import refuse_empty
from nearkin.table import Schema, Table, Target, as_table, read_target
from nearkin.table.names import is_named_like_a_key
from nearkin.table.text import quoted
from nearkin.table.worded_columns import without_words
from nearkin.validation.duplicates import (
    canonical_columns,
    canonical_order,
    joined,
    leave_out_groups,
)
from nearkin.validation.plan import Counted
from nearkin.vote.targets import names_of

WEIGHT_RANGE = 1e12  # times the lightest row, at most: the kernels sum weights in float32
_NAMED_ROWS = 5


class ColumnSettings(NamedTuple):
    """The estimator's settings that say what its columns are."""

    kinds: Any = None
    id_column: Any = None
    time_column: Any = AUTO
    group_column: Any = AUTO
    infer: Callable[[Table, Any], Schema] = Schema.infer


class KnownTarget(NamedTuple):
    """In the place of a `y` that has been read already."""

    target: Target
    values: np.ndarray


def read_training(
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    task: str,
    settings: ColumnSettings,
    n_jobs: int | None,
    idle: Collection[str] = (),
) -> tuple[Layout, TrainingSet]:
    """Infer the columns' kinds from the rows that count, and put those rows in order.

    `idle` names the columns of free text that have proved useless.
    """
    table = as_table(X)
    refuse_empty(table.shape)
    target, values = y if isinstance(y, KnownTarget) else _read_target(y, task)
    given = Counted.among(len(table), values, groups, sample_weight)
    if not len(given.positions):
        raise InputError("Every row with a target has a weight of zero, which leaves none.")
    if len(given.positions) < 2:
        raise InputError("Only 1 sample has a target, and nothing can be learned from one row.")
    table, values = kept_rows(table, given), values[given.positions]
    heaviest = 1.0 if given.weights is None else given.weights.max()
    weights = np.ones(len(table)) if given.weights is None else given.weights / heaviest
    weights = weights.clip(min=1 / WEIGHT_RANGE)
    if groups is not None and settings.group_column == AUTO:
        settings = settings._replace(group_column=None)

    schema, id_name, time_name, subject_name = _read_columns(table, settings, values)
    schema = without_words(schema, idle)
    rows, n_classes = schema.encode(table), 0 if target.classes is None else len(target.classes)
    targets = values.astype(np.int64) if n_classes else values
    columns = canonical_columns(rows, targets, np.array([c.column for c in schema.coordinates]))
    rows = rows.take(columns, axis=1)
    codes = None if given.groups is None else given.groups.group_codes()
    if subject_name and not schema.field(subject_name).used:  # so every query counts as a new one
        subjects = table.column(subject_name).group_codes()
        codes = subjects if codes is None else joined(codes, subjects)
    numbers = leave_out_groups(rows, targets, codes, None if given.weights is None else weights)
    if not numbers.any():
        raise InputError(
            "The rows are all in one group or duplicates of each other, so none can be left out to "
            "choose the settings. Give more rows, or groups with more than one value."
        )

    order = canonical_order(rows, targets, numbers, weights)
    unit = None if given.weights is None else float(weights[order].mean() * heaviest)
    originals = replace(
        Originals.of(schema, table, given, id_name, subject_name).take(order),
        weight_name=next(iter(names_of(sample_weight)), None),
        group_name=next(iter(names_of(groups)), None),
        numbered_by=_numbering_column(schema, table),
    )
    layout = Layout(schema, target, columns, originals, id_name, time_name, subject_name, unit)
    parts = targets[order], n_classes, numbers[order], weights[order], n_jobs
    training = TrainingSet.of(rows[order], layout.coordinates, *parts)
    _warn_of_wild_targets(table, np.sort(order[training.wild]), values)
    return layout, training


def kept_rows(table: Table, given: Counted) -> Table:
    """The rows that count, with a warning for the others."""
    for note in given.notes:
        warn(note)
    return table.take(given.positions) if len(given.positions) < len(table) else table


def _read_columns(
    table: Table, settings: ColumnSettings, values: np.ndarray
) -> tuple[Schema, str | None, str | None, str | None]:
    """The schema, and the table's own names for the id, time and subject columns."""
    asked, id_name = given_kinds(table, settings.kinds, settings.id_column)
    asked = counting_time(table, settings.time_column) | asked
    schema = settings.infer(table, asked)
    time = settle_time(table, schema, settings.time_column)
    schema, subject = settle_subject(table, schema, settings.group_column, asked, time, values)
    check_comparable(schema)
    return schema, id_name, time, subject


def _numbering_column(schema: Schema, table: Table) -> str | None:
    """A column whose values could be mistaken for row numbers, even if it was set aside."""
    counters = (f.name for f in schema.fields if f.kind == "identifier" and f.holds == "integer")
    return next(chain(counters, filter(is_named_like_a_key, table.source.names)), None)


def _warn_of_wild_targets(table: Table, rows: np.ndarray, values: np.ndarray) -> None:
    if len(rows):
        places = [f"{values[row]:.7g} ({table.where(row)})" for row in rows[:_NAMED_ROWS]]
        warn(
            f"The target is far from all the others in {counted(len(rows), 'row')}: "
            f"{'; '.join(places)}{'; …' * (len(rows) > _NAMED_ROWS)}. If such a value is a slip or "
            "a code for missing, correct it or leave the cell empty."
        )


def flat_target(y: Any) -> Any:
    if y is None:
        raise InputError("y should be a 1d array of targets, but is None.")
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    return y


def _read_target(y: Any, task: str) -> tuple[Target, np.ndarray]:
    target, values = read_target(flat_target(y), task)
    classes = target.classes
    amounts = classes is not None and classes.dtype.kind == "f" and (classes % 1).any()
    if amounts and 2 * len(target.field.levels) > len(values):
        raise InputError(
            f"The target {quoted(target.name)} holds continuous values, not class labels. Predict "
            "it by regression (AutoRegressor), or convert the labels to text.",
            remedy="task",
        )
    return target, values
