"""Take in labelled rows under the frozen parameters, having first predicted them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.fitting.reading import WEIGHT_RANGE, flat_target, kept_rows
from nearkin.auto.layout import Layout
from nearkin.auto.model import Model
from nearkin.auto.originals import ALONE, Originals
from nearkin.auto.training_set import TrainingSet
from nearkin.auto.updating.drift import warn_of_drift, warn_of_growth
from nearkin.auto.updating.numbering import check_new_ids
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.core.threads import spans
from nearkin.table import Field, OrderedField, Schema, Table
from nearkin.table.frames import as_column
from nearkin.table.kinds.field import ASKED, Profile
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.kinds.unused import ConstantField
from nearkin.table.kinds.vector import VectorField
from nearkin.table.parse.gaps import is_gap_word, value_gaps
from nearkin.table.table import spelled
from nearkin.table.text import fold, listed, quoted
from nearkin.validation.duplicates import RowFinder, fingerprints, joined
from nearkin.validation.plan import Counted

_SAMPLE = 20_000
_LARGE = 0.05  # of the stored rows. Such a batch changes the model, so it is scored in the new one.


class _Batch(NamedTuple):
    layout: Layout  # of the stored rows and then these
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def with_rows(fitted: Fitted, X: Any, y: Any, groups: Any, sample_weight: Any) -> Fitted:
    """The model with these rows too. Those with no target or no weight only use up a number."""
    layout, rows, targets, weights = _read(fitted, X, y, groups, sample_weight)
    if not len(rows):
        return replace(fitted, layout=layout)
    numbers, partners = _groups(fitted.training, layout.originals, rows)
    grown = fitted.extended(layout, rows, targets, weights, numbers)

    models, before = dict(grown.models), replace(fitted, layout=layout)
    schemes = {id(model): scheme for scheme, model in fitted.models.items()}
    for model, own in before.routed(rows):
        scheme = schemes[id(model)]
        after, positions = models[scheme], len(fitted.training) + own
        judges = after.training.take(positions)
        estimates = _estimates(model, rows[own], partners[own], fitted.batch_size)
        calibration = model.calibration.having_met(estimates, judges)
        warn_of_drift(calibration, judges)
        if scheme != "later" and len(rows) > _LARGE * len(fitted.training):
            estimates = _estimates(after, rows[own], positions, fitted.batch_size)
        models[scheme] = replace(after, calibration=calibration.extended(estimates, judges))
    warn_of_growth(layout.originals.n_learned, len(fitted.training), len(grown.training))
    grown, old = replace(grown, models=models), fitted.layout.target
    if layout.target is old:
        return grown
    return grown.with_target(*layout.target.sorted_like(old, layout.target.field.levels))


def _read(fitted: Fitted, X: Any, y: Any, groups: Any, sample_weight: Any) -> _Batch:
    old, table, labels = fitted.layout, fitted.table(X), as_column(flat_target(y))
    given = Counted.among(len(table), old.target.encode(labels), groups, sample_weight)
    _warn_of_absent(old.originals, given)
    table, labels = kept_rows(table, given), labels.take(given.positions)
    weights = np.ones(len(table)) if given.weights is None else given.weights

    schema, target = old.schema.extended(table), old.target.extended(labels)
    rows, targets = schema.encode(table).take(old.columns, axis=1), target.encode(labels)
    _check_orders(schema, table)
    check_new_ids(old, table)
    _warn_of_unstored(old, table)
    _warn_of_repeats(fitted, table, rows, targets)
    more = Originals.of(schema, table, given, old.id_name, old.subject_name)
    layout = replace(
        old,
        schema=schema,
        target=target,
        originals=old.originals.extended(more),
        weight_unit=old.weight_unit or (None if given.weights is None else 1.0),
    )
    if new := target.field.levels[len(old.target.field.levels) :]:
        warn(f"New among the classes: {listed(new)}.")
    targets = targets if target.classes is None else targets.astype(np.int64)
    return _Batch(layout, rows, targets, _in_units(weights, old.weight_unit or 1.0))


def _in_units(weights: np.ndarray, unit: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        scaled = weights / unit
    if (scaled > WEIGHT_RANGE).any():
        raise InputError(
            f"A sample_weight of {weights.max():g} is too far from those of the stored rows, whose "
            f"mean was {unit:g}. Give the new rows weights on the same scale."
        )
    return scaled.clip(min=1 / WEIGHT_RANGE)


def _warn_of_absent(originals: Originals, given: Counted) -> None:
    if originals.groups is not None and given.groups is None:
        warn("The stored rows have groups and the new ones do not, so each is one by itself.")
    if originals.weights is not None and given.weights is None:
        warn("The stored rows have weights and the new ones do not, so each has the weight 1.")


def _check_orders(schema: Schema, table: Table) -> None:
    """A new level has no rank until the ranks are learned again; in a given order it never has."""
    for field, column in schema.paired(table):
        if isinstance(field, OrderedField) and (unseen := field.unseen(column)).any():
            fault = f"is not among that column's levels ({listed(field.levels)})"
            if field.declared and field.reason.startswith(ASKED):
                column.excuse(unseen, fault)
            else:
                column.remark(unseen, f"{fault}, so it is a gap until relearning", "relearn")


def _warn_of_unstored(layout: Layout, table: Table) -> None:
    """Name each column that `fit` left out, but that might be of use with more rows.

    Its cells are not stored, so learning again cannot bring it back.
    """
    for field in layout.schema.fields:
        left_out = not (
            field.used or field.reason.startswith(ASKED) or field.name == layout.id_name
        )
        column = layout.schema.find(table, field.name) if left_out else None
        if column is not None and _may_help(field, Profile(column, table)):
            warn(
                f"Column {quoted(field.name)} was left out at fit ({field.reason}), so its cells "
                "are not stored and relearning cannot use it. It may help with the new rows: to "
                "find out, fit on the whole table."
            )


def _may_help(field: Field, profile: Profile) -> bool:
    """Text may with any more rows, and other columns if the new rows share their values."""
    if isinstance(field, FreeTextField | VectorField):
        return not value_gaps(profile.column.trimmed).all()
    values, positions = profile.column.distinct()
    cells = {fold(spelled(value)) for value in values}
    varies = sum(not is_gap_word(cell) for cell in cells) > 1
    return varies and (
        isinstance(field, ConstantField) or 2 * len(values) <= (positions >= 0).sum()
    )


def _warn_of_repeats(fitted: Fitted, table: Table, rows: np.ndarray, targets: np.ndarray) -> None:
    """Name the rows that are stored already, as they are when one file is added twice."""
    stored = fitted.training
    candidates = np.flatnonzero(np.isin(stored.prints, fingerprints(rows)))
    if not len(candidates):
        return
    labelled = np.column_stack([stored.rows[candidates], stored.targets[candidates]])
    found = RowFinder(labelled)(np.column_stack([rows, targets]))
    repeats = np.flatnonzero(found >= 0)
    by_chance = _repeats_naturally(stored) and (len(repeats) < len(rows) or len(rows) == 1)
    if len(repeats) and not by_chance:
        number = fitted.layout.row_numbers[candidates[found[repeats[0]]]]
        warn(
            f"{counted(len(repeats), 'new row')} of {len(rows):,} had been stored already, and now "
            f"vote twice: {table.where(int(repeats[0]))} equals row {number}."
        )


def _groups(
    training: TrainingSet, originals: Originals, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each new row, its group's number, and a stored row of that group or else -1.

    A row joins those with the same key, and its duplicates unless repeats are natural.
    """
    count, stored = len(rows), len(training)
    keyed = (keys for keys in (originals.groups, originals.subjects) if keys is not None)
    links = [_links(keys[:stored], keys[stored:]) for keys in keyed]
    equal = _links(training.prints.view(np.int64), fingerprints(rows).view(np.int64))
    repeats = (equal[1] >= 0).any() or len(np.unique(equal[0])) < count
    if repeats and not _repeats_naturally(training):
        links.append(equal)
    together, partners = np.arange(count), np.full(count, -1)
    for codes, found in links:
        together, partners = joined(together, codes), np.maximum(partners, found)
    shared = np.full(count, -1)
    np.maximum.at(shared, together, partners)
    partners = shared[together]
    fresh = training.groups.max() + 1 + together
    return np.where(partners < 0, fresh, training.groups[partners]), partners


def _links(stored: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code that new rows with one key share, and for each a stored row with that key, or -1."""
    keys, codes = np.unique(new, return_inverse=True)
    hits, found = np.flatnonzero(np.isin(stored, keys[keys != ALONE])), np.full(len(keys), -1)
    found[keys.searchsorted(stored[hits])] = hits
    return np.where(new == ALONE, len(keys) + np.arange(len(new)), codes), found[codes]


def _repeats_naturally(training: TrainingSet) -> bool:
    """Whether `fit` left equal rows in different groups."""
    prints, groups = training.prints[:_SAMPLE], training.groups[:_SAMPLE]
    order = np.argsort(prints)
    return bool(((np.diff(prints[order]) == 0) & (np.diff(groups[order]) != 0)).any())


def _estimates(model: Model, rows: np.ndarray, partners: np.ndarray, size: int) -> Estimates:
    """Without each row's own group, as at fit."""
    alone, linked = np.flatnonzero(partners < 0), np.flatnonzero(partners >= 0)
    parts = [model.estimate(rows[alone[span]]) for span in spans(len(alone), size)]
    for span in spans(len(linked), size):
        parts.append(model.estimate(rows[linked[span]], partners[linked[span]]))
    return Estimates.joined(parts).take(np.argsort(np.append(alone, linked)))
