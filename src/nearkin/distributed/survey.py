"""Learn the columns, the classes and the class weights from all the partitions together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.distributed.graphs import in_partition, length
from nearkin.plain.encoding import Encoder, is_empty
from nearkin.plain.settings import Settings
from nearkin.table import CategoryField, Field, OrderedField
from nearkin.table.text import quoted
from nearkin.vote.targets import Labels, read_sample_weight


@dataclass(frozen=True)
class Survey:
    """What some partitions hold, without their rows."""

    encoder: Encoder
    sparse: bool
    heaviest: float  # of the sample weights
    classes: list[np.ndarray]  # for each output of a classifier
    masses: list[np.ndarray]  # the total sample weight of each of those classes


def read_targets(
    y: Any, sample_weight: Any, X: Any, read: Callable[[Any, int], Any], number: int
) -> tuple[Any, Any]:
    """One partition's targets, as `read` gives them, and its sample weights."""
    with in_partition(number):
        weights = read_sample_weight(1.0 if sample_weight is None else sample_weight, length(X))
        return read(y, length(X)), weights


def survey(settings: Settings, X: Any, weighed: tuple[Any, np.ndarray], number: int) -> Survey:
    """Look over one partition that has rows, with what `read_targets` gave for it."""
    with in_partition(number):
        encoder = settings.encoder_for(X)
    targets, weights = weighed
    counted = (
        (targets.classes, targets.masses(weights)) if isinstance(targets, Labels) else ([], [])
    )
    return Survey(encoder, sparse.issparse(X), weights.max(), *counted)


def merge_surveys(*surveys: Survey) -> Survey:
    """The survey that one table of all their rows would give."""
    first = surveys[0]
    classes, masses = [], []
    for output in range(len(first.classes)):
        labels = np.concatenate([each.classes[output] for each in surveys])
        united = Labels.read(labels, len(labels))
        classes += united.classes
        mass = np.concatenate([each.masses[output] for each in surveys])
        masses.append(np.bincount(united.codes[:, 0], mass))
    encoder = _merged_encoders([each.encoder for each in surveys])
    return Survey(encoder, first.sparse, max(each.heaviest for each in surveys), classes, masses)


def _merged_encoders(encoders: list[Encoder]) -> Encoder:
    first = encoders[0]
    if any((each.width, each.names) != (first.width, first.names) for each in encoders):
        raise InputError("The partitions of X do not all have the same columns.")
    if all(each.schema is None for each in encoders):
        return first
    columns = zip(*(each.columns.fields for each in encoders), strict=True)
    return first.with_fields(reduce(_merged_fields, column) for column in columns)


def _merged_fields(first: Field, second: Field) -> Field:
    if is_empty(first) or is_empty(second):
        return second if is_empty(first) else first
    if isinstance(first, CategoryField) and isinstance(second, CategoryField):
        return replace(first, levels=tuple(dict.fromkeys((*first.levels, *second.levels))))
    if isinstance(first, OrderedField) and first.levels != second.levels:
        raise InputError(
            f"The ordered column {quoted(first.name)} declares other levels in some partitions. "
            "Give it one CategoricalDtype that lists them all."
        )
    return first
