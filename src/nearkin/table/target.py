"""The target column: inferring whether it holds classes or amounts, and encoding it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.table.frames import as_column
from nearkin.table.kinds.category import CategoryField
from nearkin.table.kinds.field import Field
from nearkin.table.kinds.number import NumberField
from nearkin.table.kinds.registry import field_from_state, field_state
from nearkin.table.names import words_of
from nearkin.table.parse.contents import read_as, read_contents
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.parse.levels import (
    LevelFinder,
    as_level,
    count_levels,
    known_order,
    natural_order,
)
from nearkin.table.parse.numbers import NUMBERS, looks_numeric
from nearkin.table.table import CLASSES, Column, are_few
from nearkin.table.text import quoted

TASKS = ("classification", "regression")
_FEW_CLASSES = 20

# What a target's name suggests: classes in an order, any classes, or a count
_GRADES = "grade level quality rank rating score severity stage star stars"
_LABELS = "category class classes cluster code digit digits group id label labels species type"
_GRADE_WORDS, _CLASS_WORDS = set(_GRADES.split()), set(f"{_GRADES} {_LABELS}".split())
_COUNT_PREFIXES = {"count", "n", "nb", "no", "num", "number"}

_MANY_LEVELS = 6  # from which whole numbers are more often counts than codes
_CLEAR_RISE = 2.2  # of the root of a frequency, which is about three standard errors
_HEAP = 0.07  # of the rows, up to which a round number may stand out from its neighbours
_BROAD = 0.4  # of the rows above 0, at most, are at a second peak
_THIN = {False: 0.2, True: 0.5}  # of the commonest level's rows, by whether the name is a plural


@dataclass(frozen=True)
class Target:
    """The encoding of the target: a category for classification, or a number for regression."""

    field: Field
    dtype: str = "object"  # of the class labels
    missing: tuple[str, ...] = ()  # further cells that the user said are gaps
    order: tuple[Any, ...] = ()  # the labels from low to high, if the classes have an order

    def __post_init__(self) -> None:
        if len(self.field.levels) > CLASSES:
            raise InputError(
                f"The target {quoted(self.name)} has {len(self.field.levels):,} classes, and the "
                f"limit is {CLASSES:,}. If it holds amounts, ask for regression (AutoRegressor).",
                "task",
            )

    @property
    def name(self) -> str:
        """The target column's name."""
        return self.field.name

    @property
    def task(self) -> str:
        """classification or regression."""
        return "classification" if self.field.has_levels else "regression"

    @property
    def reason(self) -> str:
        """Why the target has this task."""
        return self.field.reason

    @cached_property
    def classes(self) -> NDArray[Any] | None:
        """The labels in code order, typed and spelled as they were given; None for regression."""
        return np.array(self.field.levels, self.dtype) if self.field.has_levels else None

    def encode(self, y: Any) -> NDArray[np.float64]:
        """Class codes or amounts: NaN where there is no target, one past the last class if new."""
        column, field = as_column(y).without(self.missing), self.field
        if column.holds == "duration" and isinstance(field, NumberField) and not field.unit:
            return np.array(column.floats())  # lengths of time are predicted in seconds
        return np.array(field.encode(column))

    def as_runs(self, sets: NDArray[Any]) -> NDArray[Any]:
        """Sets of classes, as (rows, classes), in which any skipped ordered class is filled in."""
        if len(codes := self._ordered_codes) > 2:
            chosen = sets[:, codes]
            from_below = np.logical_or.accumulate(chosen, axis=1)
            sets[:, codes] = from_below & np.logical_or.accumulate(chosen[:, ::-1], axis=1)[:, ::-1]
        return sets

    @cached_property
    def _ordered_codes(self) -> list[int]:
        """The codes of the classes from low to high, without those that no row has had."""
        codes = map(LevelFinder(self.field.levels, exact=False), self.order)
        return [int(code) for code in dict.fromkeys(codes) if code < len(self.field.levels)]

    def extended(self, column: Column) -> "Target":
        """The target with the new classes of `column` after the old ones, whose codes stay."""
        column, old = column.without(self.missing), self.field
        if (field := old.extended(column)) is old:
            return self
        if self.dtype == "object":
            return replace(self, field=field)
        for label in field.levels[len(old.levels) :]:
            if type(label) is not type(old.levels[0]) or not abs(label) < 2**63:
                raise column.refuse(
                    int(np.argmax(field.encode(column) == field.levels.index(label))),
                    f"cannot be a new class, because the model's are of the type {self.dtype}.",
                )
        needed = np.array(field.levels)
        fits = np.array_equal(needed.astype(self.dtype), needed)
        return replace(self, field=field, dtype=self.dtype if fits else needed.dtype.name)

    def restricted(self, values: NDArray[Any]) -> tuple["Target", NDArray[np.float64]]:
        """The target that `read_target` would find in these encoded values, and their codes."""
        if not (old := self.field.levels):
            return self, values
        target, codes = self.sorted_like(self, [old[code] for code in np.unique(values)])
        return target, codes[values].astype(np.float64)

    def sorted_like(self, model: "Target", labels: Iterable[Any]) -> tuple["Target", NDArray[Any]]:
        """The target with only these labels, sorted as those of `model` are; and each new code."""
        labels, known = sorted(labels, key=_any_label), model.field.levels
        if self.dtype == "object" and list(known) != sorted(known, key=_any_label):
            labels = _as_in_a_file(labels)
        code_of = {label: code for code, label in enumerate(labels)}
        codes = np.array([code_of.get(label, -1) for label in self.field.levels])
        return replace(self, field=replace(self.field, levels=tuple(labels))), codes

    def state(self) -> dict[str, Any]:
        """The target as JSON."""
        return {
            "column": field_state(self.field),
            "dtype": self.dtype,
            "missing": list(self.missing),
            "order": list(self.order),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Target":
        """The target that `state` wrote."""
        missing = tuple(map(str, state.get("missing", ())))
        order = tuple(map(as_level, state.get("order", ())))
        target = cls(field_from_state(state["column"]), state["dtype"], missing, order)
        classes = np.dtype(target.dtype).kind in "Obiuf" and target.classes
        if not isinstance(target.field, CategoryField | NumberField) or classes is False:
            raise InputError("The description of the target is damaged.")
        return target


def read_target(y: Any, task: str | None = None) -> tuple[Target, NDArray[np.float64]]:
    """Describe the target, inferring the task unless it is given, and encode it."""
    if task not in (None, *TASKS):
        raise InputError(f"The task must be classification or regression, not {quoted(task)}.")
    column = as_column(y)
    task, reason = (task, "as asked") if task else _infer_task(column)
    field = _classes(column, reason) if task == "classification" else _amounts(column, reason)
    typed = field.levels and column.holds in ("number", "integer", "boolean")
    dtype = np.dtype(column.cells.type.to_pandas_dtype()).name if typed else "object"
    target = Target(field, dtype, column.source.missing, _order(column, field.levels))
    values = target.encode(column)
    if np.isnan(values).all():
        raise InputError(f"The target {quoted(column.name)} has no value in any row.")
    return target, values


def _infer_task(column: Column) -> tuple[str, str]:
    contents = read_contents(column)
    if contents.holds == "date":
        raise InputError(
            f"The target {quoted(column.name)} holds dates. Predict a number instead, such as the "
            "days since a start, or take each date as a class by asking for classification.",
            "task",
        )
    if column.ordered:
        return "classification", "ordered labels"
    if contents.holds != "number" and column.holds != "duration":
        return "classification", contents.remark or "labels"
    if contents.odd and len(np.unique(contents.parsed.values)) <= _FEW_CLASSES:
        return "classification", "a few numbers and words"
    return _task_of_numbers(contents.parsed.values, column.name)


def _task_of_numbers(values: NDArray[np.float64], name: str) -> tuple[str, str]:
    levels, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) <= 2:
        return "classification", "no more than two different values"
    if (levels != np.rint(levels)).any():
        return "regression", "numbers with fractions"
    span = levels[-1] - levels[0] + 1
    few = len(levels) <= _FEW_CLASSES and rows.mean() >= 3 and span <= 3 * len(levels)
    very_few = len(levels) <= 5 and rows.min() >= 3
    # Numbered classes start at 0 or 1 and are all well filled; counts and ages thin out.
    numbered = levels[0] in (0, 1) and span == len(levels) <= 50 and rows.min() >= 10
    if few or very_few or (numbered and rows.min() * 3 >= rows.mean()):
        if _are_counts(levels, rows, words_of(name)):
            return "regression", f"counts from {levels[0]:.0f} to {levels[-1]:.0f}"
        return "classification", f"only {len(levels)} different whole numbers"
    return "regression", f"{len(levels):,} different numbers"


def _are_counts(levels: NDArray[np.float64], rows: NDArray[np.int64], words: list[str]) -> bool:
    """Whether a few whole numbers, with so many rows each, count something or label classes.

    The name decides if it can. Otherwise counts start at 0 or 1, rise to one peak and trail off.
    Codes stop short, and are in no order of frequency.
    """
    last_word = words[-1] if words else ""
    if levels[0] < 0 or last_word in _CLASS_WORDS:
        return False
    if last_word in ("count", "counts") or (len(words) > 1 and words[0] in _COUNT_PREFIXES):
        return True
    is_long, shares = len(levels) >= _MANY_LEVELS, rows / rows.sum()
    if levels[0] > is_long or not (is_long or levels[-1] <= len(levels)):
        return False
    if len(levels) == 3 and rows[1] > rows[0]:  # a count that is seldom 0 would often pass 2
        return False
    if is_long and levels[0] == 0 and shares[0] > 0.5 and levels[-1] > 1.5 * len(levels):
        return True  # mostly none, and the rest heaped on a few round numbers, as in a survey
    # A count may have any number of zeros, if its other values are spread out as a count's are.
    others = rows[levels > 0]
    judged = others if others.max() <= _BROAD * others.sum() else rows
    if not _has_one_peak(judged, _HEAP * rows.sum()):
        return False
    # A count that is recorded as "5 or more" does not trail off to nothing.
    is_plural = last_word.endswith("s") and not last_word.endswith(("ss", "us", "is"))
    if is_plural or (is_long and levels[0] == 0):
        return bool(rows[-1] <= _THIN[is_plural] * rows.max())
    beyond = rows[-1] * min(1, rows[-1] / rows[-2])  # the rows to expect of one more level
    return bool(rows[-1] <= _THIN[False] * rows.max() and beyond <= max(3, 0.01 * rows.sum()))


def _has_one_peak(rows: NDArray[np.int64], heap: float) -> bool:
    """Whether frequencies fall away from the largest, and never clearly rise again past `heap`."""
    roots, is_heap, peak = np.sqrt(rows), rows < heap, int(rows.argmax())
    for side in (slice(peak, None), slice(peak, None, -1)):
        rises = roots[side] - np.minimum.accumulate(roots[side])
        if np.any((rises > _CLEAR_RISE) & ~is_heap[side]):
            return False
    return True


def _order(column: Column, labels: tuple[Any, ...]) -> tuple[Any, ...]:
    """The labels from low to high, if their type, their words or the name gives an order."""
    if column.ordered and labels:
        return tuple(map(as_level, column.declared or ()))
    is_graded = not _GRADE_WORDS.isdisjoint(words_of(column.name))
    are_marks = all(len(str(label)) == 1 or NUMBERS.read(str(label)) for label in labels)
    return tuple(known_order(labels) or (natural_order(labels) if is_graded and are_marks else ()))


def _classes(column: Column, reason: str) -> Field:
    if column.holds != "text":
        labels = list(count_levels(column))
    elif column.source.name:
        labels = _as_in_a_file(list(count_levels(column)))
    else:
        labels = sorted(filter(str.strip, column.distinct()[0]))  # the caller's own, as they are
    if column.holds == "number" and np.isinf(labels).any():
        NumberField(column.name).encode(column)  # refuses the infinity by its place
    return CategoryField(column.name, reason, column.holds, tuple(labels))


def _any_label(label: Any) -> tuple[bool, Any]:
    """A sort key under which numbers come before words."""
    return isinstance(label, str), label


def _as_in_a_file(labels: list[str]) -> list[str]:
    """Sorted labels, but in the order of their values if they are numbers."""
    cells = pa.array(labels, pa.large_string())
    return natural_order(labels) if (looks_numeric(cells) | value_gaps(cells)).all() else labels


def _amounts(column: Column, reason: str) -> Field:
    contents = read_as(column, NUMBERS).without_words()
    slips = contents.slipped_rows()
    if not are_few(int(slips.sum()), len(column)) or 2 * slips.sum() >= max(1, len(column)):
        raise column.refuse(
            int(slips.argmax()),
            "is not a number, which regression needs. Correct the cell or leave it empty; for "
            "labels, ask for classification (AutoClassifier).",
            "task",
        )
    field = NumberField.of(column, contents, reason).with_slips(column, contents)
    return replace(field, holds="number")


def class_positions(labels: Column, classes: np.ndarray) -> np.ndarray:
    """Where each label stands among `classes`: one past the last if it is new, NaN for a gap."""
    levels = tuple(map(as_level, plain_values(classes)))
    return CategoryField(labels.name, levels=levels).codes(labels)
