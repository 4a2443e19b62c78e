"""Collect scores, times and failures, and lay them out as `GridSearchCV.cv_results_` does."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from nearkin.core.errors import InputError


class Scoreboard:
    """The times and scores of every setting and fold. A score starts as `error_score`."""

    def __init__(
        self, n_settings: int, n_folds: int, sides: Sequence[str], error_score: Any
    ) -> None:
        if error_score != "raise" and not isinstance(error_score, Real):
            raise InputError(f"error_score must be a number or 'raise', not {error_score!r}.")
        self.sides = sides
        # Seconds per setting, by fold; under None, what every fold has in common.
        self._times: dict[str, dict[int | None, np.ndarray]] = {"fit": {}, "score": {}}
        self._shape = (n_settings, n_folds)
        self._error_score = error_score
        self._scores: dict[tuple[str, str], np.ndarray] = {}
        self._failures: dict[int, Exception] = {}

    def table(self, side: str, name: str) -> np.ndarray:
        """The (settings, folds) array of one score on the "test" or the "train" rows."""
        if (side, name) not in self._scores:
            blank = np.nan if self._error_score == "raise" else self._error_score
            # Another thread may have got here first.
            self._scores.setdefault((side, name), np.full(self._shape, blank, np.float64))
        return self._scores[side, name]

    @contextmanager
    def timing(self, phase: str, settings: Sequence[int], fold: int | None) -> Iterator[None]:
        """Divide the time among the settings that share the work; with no fold, among all folds."""
        start = perf_counter()
        yield
        sharers = len(settings) * (self._shape[1] if fold is None else 1)
        seconds = self._times[phase].setdefault(fold, np.zeros(self._shape[0]))
        seconds[settings] += (perf_counter() - start) / sharers

    @contextmanager
    def catching(self, settings: Sequence[int]) -> Iterator[None]:
        """Let a failure cost only the scores that depend on it, unless it is to be raised."""
        try:
            yield
        except Exception as error:
            if self._error_score == "raise":
                raise
            self._failures.setdefault(min(settings), error)

    def names(self) -> list[str]:
        """The scores that were entered."""
        return [name for side, name in self._scores if side == "test"]

    def check(self, deciding: Sequence[str]) -> None:
        """Warn about failures, or raise if no setting has a score to choose by."""
        # First in the grid's order, whichever thread met one first.
        error = self._failures[min(self._failures)] if self._failures else None
        tables = [self._scores[key] for name in deciding if (key := ("test", name)) in self._scores]
        if all(np.isnan(table).all() for table in tables):
            raise error or InputError(
                "The score is undefined on every fold: R² needs two test rows, and ROC AUC both "
                "classes. Use larger folds, or a score such as 'neg_mean_squared_error' or "
                "'neg_brier_score'."
            )
        if error is not None:
            warnings.warn(
                "Some settings failed to fit or to score on some folds, and there they score "
                f"{self._error_score}. Pass error_score='raise' to stop at the first failure, "
                f"which was {type(error).__name__}: {error}",
                FitFailedWarning,
                stacklevel=3,
            )

    def results(self, settings: list[dict[str, Any]], names: Sequence[str]) -> dict[str, Any]:
        """The whole of `cv_results_`."""
        results: dict[str, Any] = {}
        for phase in self._times:
            results |= self._time_columns(phase)
        results |= _parameter_columns(settings)
        results["params"] = settings
        for name in names:
            for side in self.sides:
                results |= _score_columns(side, name, self.table(side, name))
        return results

    def _time_columns(self, phase: str) -> dict[str, np.ndarray]:
        (n_settings, n_folds), times = self._shape, dict(self._times[phase])
        common, own = times.pop(None, 0), np.reshape(list(times.values()), (-1, n_settings))
        mean = own.sum(axis=0) / n_folds
        variance = (np.square(own).sum(axis=0) / n_folds - mean**2).clip(0)
        return {f"mean_{phase}_time": common + mean, f"std_{phase}_time": np.sqrt(variance)}


def _score_columns(side: str, name: str, table: np.ndarray) -> dict[str, np.ndarray]:
    key = f"{side}_{name}"
    columns = {f"split{fold}_{key}": scores for fold, scores in enumerate(table.T)}
    means = table.mean(axis=1)
    columns |= {f"mean_{key}": means, f"std_{key}": table.std(axis=1, mean=means[:, None])}
    if not np.isfinite(means).all():
        warnings.warn(
            f"mean_{key} is not finite for {np.sum(~np.isfinite(means))} of {len(means)} settings: "
            "on some fold it failed, or is undefined.",
            stacklevel=4,
        )
    if side == "test":
        columns[f"rank_{key}"] = _ranks(means)
    return columns


def _ranks(means: np.ndarray) -> np.ndarray:
    """1 for the best. Equal means share the better rank, and NaN comes last."""
    return (np.searchsorted(np.sort(-means), -means) + 1).astype(np.int32)


def _parameter_columns(settings: Sequence[Mapping[str, Any]]) -> dict[str, np.ma.MaskedArray]:
    """A column per parameter, masked where a setting's grid does not name it."""
    columns = {}
    for name in dict.fromkeys(name for setting in settings for name in setting):
        places = [place for place, setting in enumerate(settings) if name in setting]
        values = [settings[place][name] for place in places]
        numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values)
        given = np.array(values) if numeric else np.fromiter(values, object, len(values))
        column = np.ma.masked_all(len(settings), given.dtype)
        column[places] = given
        columns[f"param_{name}"] = column
    return columns
