"""Learn the columns, the classes and the class weights from all the partitions together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from nearkin.core.errors import InputError
from nearkin.distributed.graphs import in_partition, length
from nearkin.estimators.encoding import Encoder
from nearkin.estimators.settings import encoder_for
from nearkin.estimators.targets import Labels, class_weights, read_sample_weight, read_values
from nearkin.table import Field
from nearkin.table.text import quoted


@dataclass(frozen=True)
class Survey:
    """What some partitions hold, without their rows."""

    encoder: Encoder
    sparse: bool
    heaviest: float  # of the sample weights
    classes: list[np.ndarray]  # for each output of a classifier
    masses: list[np.ndarray]  # the total sample weight of each of those classes

    def row_weights(self, labels: Any, sample_weight: np.ndarray, class_weight: Any) -> np.ndarray:
        """What multiplies each row's vote, on one scale for all partitions."""
        weights = np.ldexp(sample_weight, -np.frexp(self.heaviest)[1])
        if class_weight is not None:
            by_class = class_weights(class_weight, self.classes, self.masses)
            for factors, codes in zip(by_class, labels.codes.T, strict=True):
                weights *= factors[codes]
        return weights


def read_targets(estimator: Any, y: Any, sample_weight: Any, count: int) -> tuple[Any, np.ndarray]:
    """One partition's targets, as the local `estimator` reads them, and its sample weights."""
    weights = read_sample_weight(1.0 if sample_weight is None else sample_weight, count)
    assert weights is not None
    if is_classifier(estimator):
        return Labels.read(y, count), weights
    return read_values(y, count) if is_regressor(estimator) else None, weights


def survey(estimator: Any, X: Any, y: Any, sample_weight: Any, number: int) -> Survey:
    """Look over one partition that has rows."""
    with in_partition(number):
        encoder = encoder_for(estimator, X)
        targets, weights = read_targets(estimator, y, sample_weight, length(X))
    classes, masses = [], []
    if isinstance(targets, Labels):
        classes, masses = targets.classes, [np.bincount(c, weights) for c in targets.codes.T]
    return Survey(encoder, sparse.issparse(X), weights.max(), classes, masses)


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


def _merged_encoders(encoders: Sequence[Encoder]) -> Encoder:
    first = encoders[0]
    if any((each.width, each.names) != (first.width, first.names) for each in encoders):
        raise InputError("The partitions of X do not all have the same columns.")
    if all(each.schema is None for each in encoders):
        return first
    columns = zip(*(each.columns.fields for each in encoders), strict=True)
    fields = tuple(reduce(_merged_fields, column) for column in columns)
    return replace(first, schema=replace(first.columns, fields=fields))


def _merged_fields(first: Field, second: Field) -> Field:
    if first.kind == second.kind == "category":
        return replace(first, levels=tuple(dict.fromkeys((*first.levels, *second.levels))))
    if first.kind == second.kind == "ordered" and first.levels != second.levels:
        raise InputError(
            f"The ordered column {quoted(first.name)} declares other levels in some partitions. "
            "Give it one CategoricalDtype that lists them all."
        )
    # A partition in which a column of text or dates has only gaps can take it for numbers.
    return second if first.kind == "number" and second.kind != "number" else first
