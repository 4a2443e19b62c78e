"""Check targets and weights as scikit-learn's callers give them, and encode them for the vote."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from nearkin.core.arrays import appended
from nearkin.core.codec import Integers, require
from nearkin.core.display import counted
from nearkin.core.errors import InputError


@dataclass(frozen=True)
class Labels:
    """Class labels as codes: row `i` has the label `classes[output][codes[i, output]]`."""

    classes: list[np.ndarray]
    codes: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        return Labels(self.classes, self.codes[rows])

    @classmethod
    def read(cls, y: Any, n_rows: int) -> "Labels":
        """Read one label per row, or one per row and output."""
        y = _as_targets(y, n_rows)
        if y.ndim == 2 and y.shape[1] == 1:
            warnings.warn(
                "y is a table of one column, and is read as a flat list of labels.",
                DataConversionWarning,
                stacklevel=4,
            )
        coded = [_code(column) for column in y.reshape(n_rows, -1).T]
        return cls([classes for classes, _ in coded], np.stack([codes for _, codes in coded], 1))

    def outputs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The classes and the codes of each output."""
        return zip(self.classes, self.codes.T, strict=True)

    def followed_by(self, later: "Labels") -> "Labels":
        """These labels and then the `later` ones, whose classes include these."""
        same = list(map(len, later.classes)) == list(map(len, self.classes))
        codes = self.codes if same else self._codes_in(later.classes)
        return Labels(later.classes, appended(codes, later.codes))

    def including(self, classes: Sequence[Any]) -> "Labels":
        """The same labels, with these classes of each output among their own."""
        if len(classes) != len(self.classes):
            raise InputError(
                f"y must have {counted(len(classes), 'output')}, not {len(self.classes)}."
            )
        united = list(map(_united, self.classes, map(np.asarray, classes)))
        return Labels(united, self._codes_in(united))

    def masses(self, sample_weight: np.ndarray | None) -> list[np.ndarray]:
        """For each output, the total sample weight of each class."""
        outputs = self.outputs()
        return [np.bincount(codes, sample_weight, len(classes)) for classes, codes in outputs]

    def factors(self, class_weight: Any, masses: Sequence[np.ndarray]) -> np.ndarray:
        """What each row's classes multiply its vote by, where the classes have these `masses`."""
        rules = class_weight if isinstance(class_weight, list) else [class_weight] * len(masses)
        if len(rules) != len(masses):
            raise InputError(f"class_weight lists {len(rules)} outputs, but y has {len(masses)}.")
        outputs = zip(map(_class_weights, rules, self.classes, masses), self.codes.T, strict=True)
        return np.prod([by_class[codes] for by_class, codes in outputs], axis=0)

    def state(self) -> dict[str, Any]:
        """The labels as JSON and plain arrays."""
        dated = self.classes[0].dtype.kind in "Mm"
        listed = [(part.astype(np.int64) if dated else part).tolist() for part in self.classes]
        return {"classes": listed, "dtype": self.classes[0].dtype.str, "codes": self.codes}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Labels":
        """The labels that `state` wrote. Anything inconsistent is refused."""
        dtype = np.dtype(object if state["dtype"].startswith(("String", "|T")) else state["dtype"])
        dtype = np.dtype(str) if dtype.kind == "U" else dtype  # as wide as the labels are
        classes = [np.array(part, dtype) for part in state["classes"]]
        require(dtype.kind in "biufOUMm")
        require(all(np.array_equal(part, np.unique(part)) for part in classes))
        codes = Integers(None, len(classes)).read(state["codes"], {})
        require(np.all(codes < list(map(len, classes))))
        return cls(classes, codes)

    def _codes_in(self, classes: Sequence[np.ndarray]) -> np.ndarray:
        outputs = zip(classes, self.classes, self.codes.T, strict=True)
        return np.stack([np.searchsorted(new, old)[codes] for new, old, codes in outputs], 1)


def read_values(y: Any, n_rows: int) -> np.ndarray:
    """A float64 copy of regression targets, of shape (rows,) or (rows, outputs)."""
    y = _as_targets(y, n_rows)
    if y.dtype.kind in "Mm":
        raise InputError("y holds dates or durations. Predict a number, such as a count of days.")
    try:
        values = np.array(y, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A regressor needs a number in every row of y ({error}). To predict labels, use a "
            "classifier."
        ) from None
    _refuse_unknown_targets(np.any(~np.isfinite(values.reshape(n_rows, -1)), axis=1))
    return values


def read_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """A float64 copy of the rows' weights, or None where none were given."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise InputError(
            f"sample_weight needs one number for each of the {n_rows} rows, but has shape "
            f"{weights.shape}."
        )
    weights = np.broadcast_to(weights, n_rows).copy()
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = bad.argmax()
        raise InputError(
            f"sample_weight is {weights[row]} in row {row}. A weight must be finite and not "
            "negative; 0 leaves the row out."
        )
    return weights


def names_of(y: Any) -> tuple[str, ...]:
    """The name of a series or of each column of a frame; none for an array."""
    names = getattr(y, "column_names", getattr(y, "columns", [getattr(y, "name", None)]))
    return tuple(names) if all(name and isinstance(name, str) for name in names) else ()


def _as_targets(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise InputError("y should be a 1d array of targets, or a 2d one, but is None.")
    given, y = y, y.toarray() if sparse.issparse(y) else np.asarray(y)
    if y.dtype.kind == "T":  # StringDType
        y = y.astype(object)
    elif y.dtype.kind == "U" and isinstance(given, list | tuple):  # a NaN is now the label "nan"
        _refuse_unknown_targets(pd.isna(np.array(given, object)).reshape(len(y), -1).any(axis=1))
    if y.ndim not in (1, 2) or y.size == 0 or len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows, but y has shape {y.shape}. Give a target per row.")
    if y.dtype.kind == "c":
        raise InputError("y holds complex numbers. Predict their real and imaginary parts instead.")
    return y


def _code(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places: Any = slice(None)
    if labels.dtype.kind in "fMm":
        _refuse_unknown_targets(~np.isfinite(labels))
    elif labels.dtype == object:  # hashing them is many times quicker than sorting them
        places, labels = pd.factorize(labels)
        _refuse_unknown_targets(places < 0)
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y mixes labels of different types. Convert them all to text.") from None
    if isinstance(classes[0], float | np.floating) and (classes % 1).any():
        raise InputError(
            "y holds continuous values, not class labels. Use a regressor, or convert the labels "
            "to text."
        )
    return classes, codes[places]


def _united(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise InputError(
            f"y holds labels such as {new.item(0)!r}, beside classes such as {old.item(0)!r}. "
            "Use text for all of them, or numbers for all."
        )
    return np.union1d(old, new)


def _refuse_unknown_targets(unknown: np.ndarray) -> None:
    if unknown.any():
        raise InputError(
            f"y is missing (NaN) or infinite in row {unknown.argmax()}. Drop the rows that have "
            f"no target: {unknown.sum()} in all."
        )


def _class_weights(rule: Any, classes: np.ndarray, mass: np.ndarray) -> np.ndarray:
    if isinstance(rule, str) and rule == "balanced":
        present = mass > 0
        return np.divide(mass.sum(), mass * present.sum(), np.zeros(len(mass)), where=present)
    if not isinstance(rule, Mapping):
        raise InputError(
            f"class_weight must be None, 'balanced' or a dict from class to weight, not {rule!r}."
        )
    known = classes.tolist()
    unknown = set(rule) - set(known)
    # A fold or batch may lack a class. But if a class also lacks a weight, it is likely a typo.
    if unknown and not set(known) <= set(rule):
        raise InputError(
            f"class_weight names {sorted(unknown, key=repr)}, but the classes in y are {known}."
        )
    weights = np.array([rule.get(label, 1.0) for label in known], dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"class_weight must be finite and not negative, but is {rule!r}.")
    return weights
