"""Read what `fit` is given into an encoder and a training set.

This infers the kinds of the columns, settles which one is the time and which the subject, stores
and encodes the rows, and puts them in an order that does not depend on the table's. Whatever is
left out gets a warning.
"""

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.auto.encoder import Encoder
from nearkin.auto.exposure import Exposure, read_exposures
from nearkin.auto.training_set import TrainingSet
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.estimators.raw_tables import check_comparable, given_kinds
from nearkin.plain.encoding import refuse_empty
from nearkin.table import (
    CategoryField,
    DateField,
    Field,
    NumberField,
    Schema,
    Table,
    Target,
    as_table,
    read_target,
)
from nearkin.table.kinds.category import WordedCategoryField
from nearkin.table.kinds.field import Profile
from nearkin.table.kinds.registry import Kind, asked_kinds, field_of
from nearkin.table.names import is_named_like_a_key
from nearkin.table.store import Cells, Store, group_keys
from nearkin.table.text import quoted
from nearkin.table.worded_columns import without_words
from nearkin.validation.duplicates import (
    canonical_columns,
    canonical_order,
    joined,
    leave_out_groups,
)
from nearkin.validation.plan import Counted
from nearkin.validation.structure import (
    evident_subject,
    find_time,
    is_named_like_a_subject,
    named_subject,
    names_a_moment,
)
from nearkin.vote.targets import names_of

AUTO = "auto"
WEIGHT_RANGE = 1e12  # times the lightest row, at most: the kernels sum weights in float32
_MOST_NAMED_ROWS = 5  # in a warning
_WIDEST_SEARCHED = 100  # columns; in a wider table, only its name makes a column the subject


class ColumnSettings(NamedTuple):
    """The estimator's settings that say what its columns are, and the way to infer the rest."""

    kinds: Any = None
    id_column: Any = None
    time_column: Any = AUTO
    group_column: Any = AUTO
    exposure_column: Any = None
    infer: Callable[[Table, Any], Schema] = Schema.infer


class KnownTarget(NamedTuple):
    """A target that has been read and encoded already, to be given in the place of `y`."""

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
    useless: Collection[str] = (),
) -> tuple[Encoder, TrainingSet]:
    """The encoder and the training set of the rows that have a target and a weight.

    The `useless` columns of text or vectors are left out.
    """
    table = as_table(X)
    refuse_empty(table.shape)
    target, values = y if isinstance(y, KnownTarget) else _read_target(y, task)
    given = Counted.among(len(table), values, groups, sample_weight)
    if (exposure_name := _column_name(table, settings.exposure_column)) is not None:
        field = field_of(Profile(table.column(exposure_name), table), "number")
        given = with_exposure(given, read_exposures(field, table.column(exposure_name)))
    _refuse_too_few(given)
    table, values = kept_rows(table, given), values[given.positions]
    targets = values if target.classes is None else values.astype(np.int64)
    heaviest = 1.0 if given.weights is None else given.weights.max()
    weights = np.ones(len(table)) if given.weights is None else given.weights / heaviest
    weights = weights.clip(min=1 / WEIGHT_RANGE)

    if groups is not None and settings.group_column == AUTO:
        settings = settings._replace(group_column=None)
    schema, id_name, time_name, subject_name = _read_columns(table, settings, exposure_name, values)
    schema = without_words(schema, useless)
    store = read_store(schema, table, given, id_name, subject_name)
    rows = store.cells.encode(schema)

    # Columns and rows are sorted by their contents, so that their order changes no model.
    owners = np.array([coordinate.column for coordinate in schema.coordinates])
    columns = canonical_columns(rows.matrix, targets, owners)
    rows, codes = rows.reordered(columns), _group_codes(schema, table, given, subject_name)
    weighted = None if given.weights is None else weights
    left_out = leave_out_groups(rows.matrix, targets, codes, weighted)
    _refuse_one_group(left_out)
    order = canonical_order(rows.matrix, targets, left_out, weights)
    store, rows, weights = store.take(order), rows[order], weights[order]

    encoder = Encoder(
        schema,
        target,
        columns,
        store,
        n_learned=len(store),
        id_name=id_name,
        time_name=time_name,
        subject_name=subject_name,
        weight_unit=None if given.weights is None else float(weights.mean() * heaviest),
        weight_name=next(iter(names_of(sample_weight)), None),
        group_name=next(iter(names_of(groups)), None),
        numbered_by=_numbering_column(schema, table),
        exposure=_exposure(schema, columns, exposure_name, rows.matrix, weights),
    )
    labels = targets[order], target.classes, left_out[order], weights
    training = TrainingSet.of(rows, encoder.coordinates, *labels, n_jobs, encoder.exposure)
    _warn_of_outlying_targets(table, np.sort(order[training.outlying]), values)
    return encoder, training


# The rows.


def kept_rows(table: Table, given: Counted) -> Table:
    """The rows that count, with a warning for the others."""
    for note in given.notes:
        warn(note)
    return table.take(given.positions) if len(given.positions) < len(table) else table


def with_exposure(given: Counted, exposures: np.ndarray | None) -> Counted:
    """Without the rows whose exposure is 0 or unknown, since they show no rate."""
    if exposures is None:
        return given
    return given.where(exposures[given.positions] > 0, "Left out for having no exposure")


def read_store(
    schema: Schema, table: Table, given: Counted, id_name: str | None, subject_name: str | None
) -> Store:
    """The store of a table that holds just the `kept_rows`."""
    # A subject column that is used is among the cells, and needs no keys.
    is_unused = subject_name and not schema.field(subject_name).used
    subjects = schema.find(table, subject_name) if is_unused else None
    return Store(
        Cells.read(schema, table, id_name),
        given.n_given,
        given.positions,
        given.weights,
        group_keys(given.groups),
        group_keys(subjects),
    )


def _group_codes(
    schema: Schema, table: Table, given: Counted, subject_name: str | None
) -> np.ndarray | None:
    """A number for each row, shared by those that the user's groups or an unused subject join."""
    codes = None if given.groups is None else given.groups.group_codes()
    if not subject_name or schema.field(subject_name).used:
        return codes
    # The model cannot recognise such a subject, so every query counts as a new one.
    subjects = table.column(subject_name).group_codes()
    return subjects if codes is None else joined(codes, subjects)


def _refuse_too_few(given: Counted) -> None:
    """Refuse a table in which fewer than two rows count."""
    if not len(given.positions):
        raise InputError("Every row with a target has a weight or an exposure of zero.")
    if len(given.positions) < 2:
        raise InputError("Only 1 sample has a target, and nothing can be learned from one row.")


def _refuse_one_group(groups: np.ndarray) -> None:
    """Refuse rows that could only be left out all together."""
    if not groups.any():
        raise InputError(
            "The rows are all in one group or duplicates of each other, so none can be left out to "
            "choose the settings. Give more rows, or groups with more than one value."
        )


# The target.


def flat_target(y: Any) -> Any:
    """`y`, after the error for None and the warning for a column that scikit-learn expects."""
    if y is None:
        raise InputError("y should be a 1d array of targets, but is None.")
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    return y


def _read_target(y: Any, task: str) -> tuple[Target, np.ndarray]:
    """The target and its encoded values. Amounts are refused as class labels."""
    target, values = read_target(flat_target(y), task)
    classes = target.classes
    has_fractions = classes is not None and classes.dtype.kind == "f" and (classes % 1).any()
    if has_fractions and 2 * len(target.field.levels) > len(values):
        raise InputError(
            f"The target {quoted(target.name)} holds continuous values, not class labels. Predict "
            "it by regression (AutoRegressor), or convert the labels to text.",
            remedy="task",
        )
    return target, values


def _warn_of_outlying_targets(table: Table, rows: np.ndarray, values: np.ndarray) -> None:
    """Name the first few of these rows, whose targets may be slips."""
    if len(rows):
        places = [f"{values[row]:.7g} ({table.where(row)})" for row in rows[:_MOST_NAMED_ROWS]]
        more = "; …" if len(rows) > _MOST_NAMED_ROWS else ""
        warn(
            f"The target is far from all the others in {counted(len(rows), 'row')}: "
            f"{'; '.join(places)}{more}. If such a value is a slip or a code for missing, correct "
            "it or leave the cell empty."
        )


# The columns.


def _read_columns(
    table: Table, settings: ColumnSettings, exposure_name: str | None, y: np.ndarray
) -> tuple[Schema, str | None, str | None, str | None]:
    """The schema, and the table's own names for the id, time and subject columns."""
    asked, id_name = given_kinds(table, settings.kinds, settings.id_column)
    asked = _kind_of_counted_time(table, settings.time_column) | asked
    if exposure_name is not None:
        named = (settings.time_column, settings.group_column)
        taken = [_column_name(table, key) for key in named if key != AUTO]
        if exposure_name in taken or asked.setdefault(exposure_name, "number") != "number":
            raise InputError(
                f"Column {quoted(exposure_name)} is the exposure, so it must be a number, and "
                "cannot also be the identifier, the time or the group."
            )
    schema = settings.infer(table, asked)
    time_name = _time_column(table, schema, settings.time_column, exposure_name)
    if settings.group_column == AUTO:
        subject_name = _find_subject(table, schema, asked, time_name, y) if table.named else None
    else:
        subject_name = _column_name(table, settings.group_column)
    if subject_name is not None:
        if subject_name == time_name:
            raise InputError(f"Column {quoted(time_name)} cannot be both the time and the group.")
        schema = _with_subject_as_category(table, schema, subject_name)
    check_comparable(schema)
    return schema, id_name, time_name, subject_name


def _column_name(table: Table, key: Any) -> Any:
    """The table's own name for a column that is given by name or by position; None for None."""
    return None if key is None else next(iter(asked_kinds(table, {key: "identifier"})))


def _numbering_column(schema: Schema, table: Table) -> str | None:
    """A column whose values could be mistaken for row numbers, even if it was set aside."""
    counters = (f.name for f in schema.fields if f.kind == "identifier" and f.holds == "integer")
    return next(chain(counters, filter(is_named_like_a_key, table.source.names)), None)


def _kind_of_counted_time(table: Table, setting: Any) -> dict[str, Kind]:
    """The kind to ask for a given time column that would otherwise be left out as a row number."""
    if setting in (None, AUTO):
        return {}
    field = field_of(Profile(table.column(_column_name(table, setting)), table), None)
    return {field.name: "number"} if not field.used and field.holds == "integer" else {}


def _exposure(
    schema: Schema, columns: np.ndarray, name: str | None, rows: np.ndarray, weights: np.ndarray
) -> Exposure | None:
    """The exposure among rows whose coordinates are the schema's in the order of `columns`."""
    if name is None:
        return None
    if len(schema.used) == 1:
        raise InputError(f"No column but the exposure, {quoted(name)}, is left to compare rows by.")
    coordinate = [schema.coordinates[column].name for column in columns].index(name)
    return Exposure(coordinate, float(np.average(rows[:, coordinate], weights=weights)))


def _time_column(table: Table, schema: Schema, setting: Any, exposure: str | None) -> str | None:
    """The name of the time column: the given one, or else one that the values point to."""
    if setting is None:
        return None
    if setting == AUTO:
        dates = [field for field in schema.used if isinstance(field, DateField)]
        numbers = [
            field
            for field in schema.used
            if isinstance(field, NumberField)
            and field.holds != "duration"
            and field.name != exposure
            and names_a_moment(field.name)
        ]
        return find_time(_first_coordinates(table, dates), _first_coordinates(table, numbers))
    field = schema.field(_column_name(table, setting))
    if field.roles[:1] not in (("date",), ("number",)):
        raise InputError(
            f"The time column {quoted(field.name)} must hold dates or numbers, but its kind is "
            f"{field.kind} ({field.reason}).",
            remedy="kind",
        )
    return field.name


def _find_subject(
    table: Table, schema: Schema, asked: Collection[str], time_name: str | None, y: np.ndarray
) -> str | None:
    """The column that names a subject with several rows: by its name, or else by its values."""
    categories = {field.name for field in schema.fields if isinstance(field, CategoryField)}
    candidates = categories | {
        field.name
        for field in schema.fields
        if not field.used or (field.holds == "integer" and field.name not in asked)
    }
    candidates -= {time_name}
    named = filter(is_named_like_a_subject, candidates)
    codes = {name: table.column(name).group_codes().astype(np.float64) for name in named}
    if name := named_subject(codes):
        return name
    scalars = [field for field in schema.used if field.width == 1 or field.name in categories]
    candidates &= {field.name for field in scalars}
    if not candidates or len(scalars) > _WIDEST_SEARCHED:
        return None
    return evident_subject(_first_coordinates(table, scalars), categories, candidates, y)


def _with_subject_as_category(table: Table, schema: Schema, name: str) -> Schema:
    """The schema in which the subject column, if it is used at all, is a plain category."""
    field = schema.field(name)
    if not field.used or field.roles == ("category",):
        return schema
    category = field_of(Profile(table.column(name), table), "category")
    category = replace(category, reason="it names the subjects")
    return replace(schema, fields=tuple(category if f is field else f for f in schema.fields))


def _first_coordinates(table: Table, fields: Sequence[Field]) -> dict[str, np.ndarray]:
    """The first encoded coordinate of each of these fields: its value, or its level's code."""
    bare = [own.without_words() if isinstance(own, WordedCategoryField) else own for own in fields]
    blocks = {field.name: field.encode(table.column(field.name)) for field in bare}
    return {name: block.reshape(len(table), -1)[:, 0] for name, block in blocks.items()}
