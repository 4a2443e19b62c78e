"""Reach the nearest-neighbour model inside whatever the user passes, and ask it things."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nearkin.auto import AutoEstimator
from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.explain.fitted import Predictor, StoredRows, unwrap
from nearkin.plots.style import sample

MOST_DOTS = 2000


@dataclass(frozen=True)
class Subject:
    """The model being drawn, and the training rows that stand for it."""

    model: Predictor
    stored: StoredRows
    prepare: Callable[[Any], Any]  # the steps of a pipeline before the model
    most: int

    @cached_property
    def rows(self) -> np.ndarray:
        return sample(len(self.stored.targets), self.most)

    @cached_property
    def cells(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(values) for name, values in self.stored.decode(self.rows).items()}

    def numbers(self, column: str | int) -> tuple[str, np.ndarray]:
        """The name and sampled values of a column of numbers, given its name or position."""
        names = list(self.cells)
        name = names[column] if isinstance(column, int) and 0 <= column < len(names) else column
        if not isinstance(name, str) or name not in self.number_columns:
            choices = printable(", ".join(self.number_columns) or "none", 300)
            raise InputError(
                f"{column!r} is not a column of numbers that the model uses. Those are: {choices}."
            )
        return name, np.asarray(self.cells[name], dtype=float)

    @cached_property
    def number_columns(self) -> list[str]:
        return [
            name
            for name, values in self.cells.items()
            if pd.api.types.infer_dtype(values) in ("floating", "integer", "mixed-integer-float")
        ]

    def table(self, rows: np.ndarray, changes: Mapping[str, Any]) -> Any:
        """Some of the sampled rows with some columns replaced, as the model takes them."""
        frame = pd.DataFrame(self.cells).iloc[rows].assign(**changes)
        if isinstance(self.model, AutoEstimator):  # without names, unused columns keep their places
            frame = frame.reindex(columns=self.model.schema_.names)
        frame = frame.infer_objects()
        return frame if hasattr(self.model, "feature_names_in_") else frame.to_numpy()

    @property
    def weights(self) -> Mapping[str, float]:
        """Each column's learned weight, if the model has such."""
        return self.model.feature_weights_ if isinstance(self.model, AutoEstimator) else {}

    @property
    def sampling(self) -> str:
        total = len(self.stored.targets)
        return f"{len(self.rows):,} of {total:,}" if total > len(self.rows) else f"{total:,}"


def subject_of(model: object, most: int = MOST_DOTS) -> Subject:
    predictor, prepare = unwrap(model)
    return Subject(predictor, predictor.stored_rows(), prepare, most)


def described(model: Predictor) -> str:
    """For example 'k = 8, uniform weights'."""
    if isinstance(model, AutoEstimator):
        return str(model.selection_["summary"])
    settings = model.get_params()
    weights = settings["weights"] or "uniform"
    reach = (
        f"radius {settings['radius']:g}"
        if "radius" in settings
        else f"k = {settings['n_neighbors']}"
    )
    return f"{reach}, {weights.replace('_', ' ') if isinstance(weights, str) else 'custom'} weights"
