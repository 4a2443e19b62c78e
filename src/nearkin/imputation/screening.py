"""In a wide table, the few columns that one is filled from, chosen by forward selection."""

import numpy as np

from nearkin.imputation.features import Number, Panel

_WIDTHS = 20, 40, 65, 100  # features of the panel after each round
_RIDGE = 0.01


class Screen:
    """All the variables, with the z-scores of their features in some rows and 0 for a gap."""

    def __init__(self, whole: Panel, rows: np.ndarray) -> None:
        features = np.ma.masked_invalid(whole.features(rows).astype(np.float32))
        self._scores = ((features - features.mean(axis=0)) / (features.std(axis=0) + 0.05)).filled(
            0
        )
        self._whole, self._rows = whole, rows

    def panel(self, variable: int) -> np.ndarray:
        """It, and the others that in each round best explain what the earlier ones leave."""
        whole, own = self._whole, self._whole.variables[variable]
        known = ~np.isnan(self._rows[:, own.coordinate, None])
        left = outputs = self._scores[:, whole.owners == variable][:, : own.n_outputs]
        widths, starts = np.bincount(whole.owners), np.flatnonzero(whole.places == 0)
        numbers = np.array([isinstance(each, Number) for each in whole.variables])
        chosen = np.array([variable])
        for width in _WIDTHS:
            squares = ((left.T @ self._scores) ** 2).sum(axis=0)
            # A number's features repeat one another, and a category's add up.
            best, total = np.maximum.reduceat(squares, starts), np.add.reduceat(squares, starts)
            strengths = np.where(numbers, best, total / np.sqrt(widths / 2).clip(1))
            strengths[chosen] = np.inf
            order = np.argsort(-strengths, kind="stable")
            chosen = order[: max(len(chosen), np.cumsum(widths[order]).searchsorted(width) + 1)]
            taken = np.isin(whole.owners, chosen) & (whole.owners != variable)
            inputs = self._scores[:, taken] * known
            ridge = _RIDGE * len(inputs) * np.eye(inputs.shape[1], dtype=np.float32)
            left = outputs - inputs @ np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ outputs)
        return np.sort(chosen)
