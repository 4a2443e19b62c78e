"""Fill the gaps in a table from its most similar rows."""

import inspect
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from nearkin.core.errors import InputError, check_count
from nearkin.estimators.lazy import computed
from nearkin.estimators.parameters import declared
from nearkin.estimators.unsupervised import Unsupervised
from nearkin.plain.encoding import Encoder, InputTypeError, locating
from nearkin.plain.model import PlainModel
from nearkin.plain.settings import Settings
from nearkin.search import CellError
from nearkin.search.checks import checked_rows
from nearkin.table import as_table
from nearkin.table.filling import fill_gaps
from nearkin.vote.tally import Weights, check_weights


@declared
class KNNImputer(TransformerMixin, Unsupervised):
    """Fill each gap from the nearest training rows that have a value in its column.

    A number or date gets their weighted mean, and a category their vote. A gap with no such row
    at a finite distance gets the column's mean or commonest level.

    Parameters
    ----------
    missing_values : number, default=nan
        What stands for a gap. NaN also stands for None, NaT and null.
    {n_neighbors}
    {weights}
    metric : {"nan_euclidean", "gower"} or callable, default="nan_euclidean"
        Under "gower" a table may hold text, categories and dates, and `transform` returns the
        caller's type of table with its dtypes. A callable takes two rows, with NaN for gaps.
    copy : bool, default=True
        If false, a writable array of floats is filled in place.
    add_indicator : bool, default=False
        Append a column that marks the gaps of each column that had any at `fit`.
    keep_empty_features : bool, default=False
        Keep the columns that had no value at `fit`. In an array they become 0; in a mixed table
        they stay as they are.
    metric_params : dict, optional
        The metric's parameters, such as Gower's `columns` and `weights`.
    n_jobs : int, optional
        How many threads search. None is every usable core.
    device : {"cpu", "cuda"}, default="cpu"
        Where the search runs. An NVIDIA GPU gives the same answers, and needs the `gpu` extra.

    Attributes
    ----------
    indicator_ : sklearn.impute.MissingIndicator or None
        With `add_indicator`, its `features_` are the columns whose gaps are marked.
    {fitted}

    Examples
    --------
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, None], [3, 30], [9, 90]])[1].tolist()
    [2.0, 20.0]
    """

    _: KW_ONLY
    missing_values: Any = np.nan
    n_neighbors: int = 5
    weights: Weights = "uniform"
    metric: Any = "nan_euclidean"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    device: str = "cpu"

    @property
    def indicator_(self) -> Any:
        """With `add_indicator`, a MissingIndicator whose `features_` are the marked columns."""
        from sklearn.impute import MissingIndicator

        marked = self._marked_columns(self.model_)
        if not self.add_indicator:
            return None
        example = np.zeros((1, self.n_features_in_))
        example[0, marked] = self._placeholder()
        return MissingIndicator(missing_values=self._placeholder(), error_on_new=False).fit(example)

    def transform(self, X: Any) -> Any:
        """`X` without gaps: as floats, or under "gower" as a table of its own type and dtypes."""
        model, k = self.model_, check_count(self.n_neighbors)
        check_weights(self.weights)
        (X,) = computed(X)
        with locating(model.encoder, X):
            rows = checked_rows(self._encode(model.encoder, X), allow_gaps=True)
        gaps = np.isnan(rows)
        values = model.donors.values(rows, gaps, k, self.weights)
        is_table = model.encoder.schema or nw.dependencies.is_into_dataframe(X)
        if is_table and model.settings.metric == "gower":
            return self._as_configured(self._as_table(model, X, gaps, values))
        return self._as_array(model, X, rows, gaps, values)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns, from `input_features` if given."""
        model = self.model_
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        indicators = [f"missingindicator_{name}" for name in names[self._marked_columns(model)]]
        return np.array([*names[self._kept_columns(model)], *indicators], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = pd.isna(self.missing_values) is True
        tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _as_array(
        self, model: PlainModel, X: Any, rows: np.ndarray, gaps: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        in_place = not self.copy and type(X) is np.ndarray and X.dtype.kind == "f"
        dtype = np.float32 if rows.dtype == np.float32 else np.float64
        filled = X if in_place and X.flags.writeable else rows.astype(dtype)
        filled[gaps] = values
        empty = model.donors.counts == 0
        if self.keep_empty_features:
            filled[:, empty] = 0
        elif empty.any():
            filled = filled[:, ~empty]
        return (
            np.hstack([filled, gaps[:, self._marked_columns(model)]])
            if self.add_indicator
            else filled
        )

    def _as_table(self, model: PlainModel, X: Any, gaps: np.ndarray, values: np.ndarray) -> Any:
        if not np.isnan(self._placeholder()):
            raise _placeholder_in_table()
        matrix = np.full(gaps.shape, np.nan)
        matrix[gaps] = values
        schema, table = model.encoder.columns, as_table(X)
        filled = fill_gaps(X, schema, matrix)
        places = {name: place for place, name in enumerate(table.names)}
        fitted = np.array([places[column.name] for _, column in schema.paired(table)])
        kept, marked = fitted[self._kept_columns(model)], self._marked_columns(model)
        if np.array_equal(kept, np.arange(len(places))) and not len(marked):
            return filled
        if isinstance(filled, np.ndarray):
            return np.hstack([filled[:, kept], gaps[:, marked]])
        frame = nw.from_native(filled, eager_only=True)[:, kept.tolist()]
        names = self.get_feature_names_out()[len(kept) :]
        indicators = (
            nw.new_series(name, gaps[:, column], backend=frame.implementation)
            for name, column in zip(names, marked, strict=True)
        )
        return frame.with_columns(*indicators).to_native()

    def _as_configured(self, table: Any) -> Any:
        """In the library that `set_output` names. scikit-learn converts arrays, but not frames."""
        own = getattr(self, "_sklearn_output_config", {})
        library = own.get("transform", get_config()["transform_output"])
        if library not in ("pandas", "polars") or isinstance(table, np.ndarray):
            return table
        frame = nw.from_native(table, eager_only=True)
        return frame.to_pandas() if library == "pandas" else frame.to_polars()

    def _kept_columns(self, model: PlainModel) -> np.ndarray:
        return np.flatnonzero((model.donors.counts > 0) | bool(self.keep_empty_features))

    def _marked_columns(self, model: PlainModel) -> np.ndarray:
        return np.flatnonzero((model.donors.counts < model.index.n_rows) & bool(self.add_indicator))

    def _placeholder(self) -> float:
        if pd.isna(self.missing_values) is True:
            return np.nan
        if not isinstance(self.missing_values, Real):
            raise InputError(
                f"missing_values must be a number or NaN, not {self.missing_values!r}."
            )
        return float(self.missing_values)

    def _encode(self, encoder: Encoder, X: Any) -> Any:
        """The rows with NaN for every gap."""
        if issparse(X):
            raise InputTypeError("KNNImputer takes no sparse input. Make it dense with .toarray().")
        rows, placeholder = super()._encode(encoder, X), self._placeholder()
        if np.isnan(placeholder):
            return rows
        if self.metric == "gower" and encoder.schema:
            raise _placeholder_in_table()
        if (strays := np.isnan(rows)).any():
            problem = f"is NaN, but missing_values is {self.missing_values!r}. Write gaps one way."
            with locating(encoder, X):
                raise CellError(problem, *np.argwhere(strays)[0].tolist())
        return np.where(rows == placeholder, np.nan, rows)

    def _settings(self) -> Settings:
        settings, metric = super()._settings(), self.metric
        if not (callable(metric) or metric in ("nan_euclidean", "gower")):
            raise InputError(
                "KNNImputer needs a metric that takes gaps: 'nan_euclidean', 'gower' or a "
                f"function, not {metric!r}."
            )
        if inspect.isfunction(metric) and "missing_values" in inspect.signature(metric).parameters:
            settings.params["missing_values"] = np.nan
        return settings


def _placeholder_in_table() -> InputError:
    return InputError(
        'Under metric="gower", a table marks its gaps with null or NaN. Replace the placeholder '
        "with those, and leave missing_values as it is."
    )
