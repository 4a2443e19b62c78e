"""The decision rule, which turns probabilities into a class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.table.frames import as_column
from nearkin.table.target import class_positions
from nearkin.table.text import listed, quoted

_ROUNDING = 1e-12  # so that two votes of ten reach a threshold of 0.2


@dataclass(frozen=True)
class DecisionRule:
    """Predicts a class from its threshold up, and never below. With none, it takes the likeliest.

    Of several classes that reach their thresholds, the one that does so by the largest factor wins.
    So does the nearest to its own, if every class has one and none reaches it.
    """

    thresholds: Mapping[int, float] = field(default_factory=dict)  # by position among the classes

    @classmethod
    def of(cls, given: Any, classes: np.ndarray | None) -> Self:
        """From a mapping of labels to probabilities, or None."""
        if given is None:
            return cls()
        is_mapping = isinstance(given, Mapping)
        if not is_mapping or not all(
            isinstance(x, Real) and 0 < float(x) <= 1 for x in given.values()
        ):
            raise InputError(
                'threshold takes a probability, above 0, for a class, as in {"bad": 0.2}, '
                f"not {quoted(given)}."
            )
        if classes is None:
            raise InputError("A threshold is for classes, and this model predicts a number.")
        return cls({class_position(label, classes): float(own) for label, own in given.items()})

    @property
    def first(self) -> int | None:
        """The class that the first threshold is for."""
        return next(iter(self.thresholds), None)

    def labelled(self, labels: list[Any]) -> dict[Any, float]:
        """The thresholds by label."""
        return {labels[place]: threshold for place, threshold in self.thresholds.items()}

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class, by its position."""
        return self.scores(probabilities).argmax(axis=1)

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """Each class's claim on each row, of which the highest wins. It changes continuously.

        That is its probability over its threshold; or for a class without one, over the highest of
        such classes, which makes 1 the score to reach.
        """
        if not self.thresholds:
            return probabilities
        places = list(self.thresholds)
        others = np.delete(probabilities, places, axis=1).max(axis=1, initial=0, keepdims=True)
        scores = (probabilities + _ROUNDING) / (others + _ROUNDING)
        scores[:, places] = (probabilities[:, places] + _ROUNDING) / list(self.thresholds.values())
        return scores

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        """By how much each class wins or loses, as the logarithm of its score over its rival's."""
        logs = np.log(self.scores(probabilities).clip(min=1e-300))
        second, best = np.sort(logs, axis=1)[:, -2:].T[..., None]
        return logs - np.where(logs == best, second, best)


def class_position(label: Any, classes: np.ndarray) -> int:
    """Where a label, in any letter case or spacing, stands among the classes."""
    (place,) = class_positions(as_column([label]), classes)
    if not place < len(classes):
        known = listed(plain_values(classes))
        raise InputError(f"The model has no class {quoted(label)}. It has {known}.")
    return int(place)
