"""`--threshold CLASS=P`: predict a class from a given probability up."""

import numpy as np

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.insight.evaluation.new_rows import class_positions
from nearkin.table.frames import as_column
from nearkin.table.text import listed, quoted


class Thresholds:
    def __init__(self, given: list[str], classes: np.ndarray | None) -> None:
        if classes is None:
            raise InputError("--threshold is for classes, and this model predicts a number.")
        limits = {_position(label, classes): limit for label, limit in map(_parsed, given)}
        self.classes, self.first = classes, next(iter(limits))
        self.limits = np.array([limits.get(place, np.nan) for place in range(len(classes))])

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        """The class that most exceeds its threshold, or else the likeliest of those without one."""
        free = np.isnan(self.limits)
        ratios = probabilities / np.where(free, np.inf, self.limits)
        by_threshold = (ratios >= 1).any(axis=1) | (not free.any())
        likeliest = np.where(free, probabilities, -1).argmax(axis=1)
        return self.classes[np.where(by_threshold, ratios.argmax(axis=1), likeliest)]


def _position(label: str, classes: np.ndarray) -> int:
    (place,) = class_positions(as_column([label]), classes)
    if not place < len(classes):
        known = listed(plain_values(classes))
        raise InputError(f"The model has no class {quoted(label)}. It has {known}.")
    return int(place)


def _parsed(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    try:
        limit = float(number)
    except ValueError:
        limit = np.nan
    if not label or not 0 < limit <= 1:
        raise InputError(
            f"--threshold takes CLASS=P with 0 < P ≤ 1, such as bad=0.1, not {quoted(text)}."
        )
    return label, limit
