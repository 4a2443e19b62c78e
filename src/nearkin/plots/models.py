"""The model behind a plot: a sample of its rows, and its estimates when columns are changed."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.explain.protocols import (
    AutoPredictor,
    Classifier,
    ModelLike,
    Predictor,
    StoredRows,
    unwrap,
)
from nearkin.plots.style import sample
from nearkin.table import as_table

MOST_DOTS = 2000
_AVERAGED_ROWS = 100
_NUMBERS = ("floating", "integer", "mixed-integer-float")


@dataclass(frozen=True)
class PlottedModel:
    """The model being drawn, and a random sample of at most `most` of its training rows."""

    model: Predictor
    auto: AutoPredictor | None  # the same model, if it is an Auto one
    stored: StoredRows
    prepare: Callable[[Any], Any]  # the steps of a pipeline before the model
    most: int

    @cached_property
    def rows(self) -> np.ndarray:
        return sample(len(self.stored.targets), self.most)

    @cached_property
    def names(self) -> list[str]:
        return list(self.stored.decode(self.rows[:1]))

    @cached_property
    def cells(self) -> dict[str, np.ndarray]:
        return {
            name: values if isinstance(values, np.ndarray) else np.fromiter(values, object)
            for name, values in self.stored.decode(self.rows).items()
        }

    @cached_property
    def number_columns(self) -> list[str]:
        return [
            name
            for name, values in self.cells.items()
            if name not in self.stored.categories and pd.api.types.infer_dtype(values) in _NUMBERS
        ]

    def name(self, column: str | int, numbers: bool = False) -> str:
        """A column's name, given that or its position. With `numbers`, it must hold those."""
        known = isinstance(column, int | np.integer) and 0 <= column < len(self.names)
        name = self.names[int(column)] if known else column
        if name not in (choices := self.number_columns if numbers else self.names):
            raise InputError(
                f"{column!r} is not a column {'of numbers ' * numbers}that the model uses. Those "
                f"are: {printable(', '.join(choices) or 'none', 300)}."
            )
        return str(name)

    def estimates(self, rows: np.ndarray, changes: Mapping[str, Any]) -> np.ndarray:
        """For some of the sampled rows with some columns replaced, the probabilities or the value.

        A row that no training row is near enough to vote on gets NaN.
        """
        frame = pd.DataFrame(self.cells).iloc[rows].assign(**changes).infer_objects()
        if self.auto is not None:
            return self._auto_estimates(self.auto, self.rows[rows], frame, changes)
        table = frame if self.stored.required_names else frame.to_numpy()
        reached = np.arange(len(rows))
        if (radius := self.model.get_params().get("radius")) is not None:
            reached = reached[
                self.stored.index.nearest(self.stored.encode(table), 1)[0][:, 0] <= radius
            ]
        estimates = np.full((len(rows), np.size(self.stored.overall)), np.nan)
        if len(reached):
            estimates[reached] = self.first_output(rows_of(table, reached))
        return estimates

    def first_output(self, X: Any) -> np.ndarray:
        """(rows, classes) probabilities, or (rows, 1) values."""
        if not isinstance(self.model, Classifier):
            return np.column_stack([self.model.predict(X)])[:, :1]
        probabilities = self.model.predict_proba(X)
        return probabilities[0] if isinstance(probabilities, list) else probabilities

    def mean_estimates(self, name: str, grid: np.ndarray) -> np.ndarray:
        """A column's partial dependence, with a line for each value of `grid`."""
        count = min(len(self.rows), _AVERAGED_ROWS) if len(self.names) > 1 else 1
        rows = np.tile(np.arange(count), len(grid))
        estimates = self.estimates(rows, {name: np.repeat(grid, count)})
        return np.ma.masked_invalid(estimates).reshape(len(grid), count, -1).mean(1).filled(np.nan)

    def _auto_estimates(
        self, model: AutoPredictor, rows: np.ndarray, frame: pd.DataFrame, changed: Collection[str]
    ) -> np.ndarray:
        """The model keeps the unchanged columns as it stores them, since text cannot be decoded."""
        places = self.stored.places
        changed = {*changed, *(latitude for latitude, longitude in places if longitude in changed)}
        return model.estimate_changed(rows, frame.reindex(columns=model.schema_.names), changed)

    @property
    def weights(self) -> Mapping[str, float]:
        """Each column's learned weight, if the model has such."""
        return {} if self.auto is None else self.auto.feature_weights_

    @property
    def description(self) -> str:
        """The model's settings in a few words, for a subtitle."""
        return described(self.model) if self.auto is None else str(self.auto.selection_["summary"])

    @property
    def sampling(self) -> str:
        """How many rows are drawn, for example '2,000 of 50,000'."""
        total = len(self.stored.targets)
        return f"{len(self.rows):,} of {total:,}" if total > len(self.rows) else f"{total:,}"


def to_plot(model: ModelLike, most: int = MOST_DOTS) -> PlottedModel:
    """The predictor in whatever the user passed, ready to be drawn."""
    predictor, prepare = unwrap(model)
    auto = predictor if isinstance(predictor, AutoPredictor) else None
    return PlottedModel(predictor, auto, predictor.stored_rows(), prepare, most)


def rows_of(X: Any, positions: Any) -> Any:
    """Some rows of any table that a model takes."""
    if sparse.issparse(X):
        return X.tocsr()[positions]
    return X[positions] if isinstance(X, np.ndarray) else as_table(X).take(positions)


def described(model: Predictor) -> str:
    """A plain model's settings, for example 'k = 8, uniform weights'."""
    settings = model.get_params()
    weights = settings["weights"] or "uniform"
    reach = (
        f"radius {settings['radius']:g}"
        if "radius" in settings
        else f"k = {settings['n_neighbors']}"
    )
    return f"{reach}, {weights.replace('_', ' ') if isinstance(weights, str) else 'custom'} weights"
