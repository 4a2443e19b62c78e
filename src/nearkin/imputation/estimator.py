"""AutoImputer: it takes a raw table, and returns the same table with its gaps filled."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin.core.codec import decode, encode
from nearkin.core.errors import InputError, check_count
from nearkin.core.threads import thread_count
from nearkin.estimators.lazy import computed
from nearkin.estimators.raw_tables import RawTableEstimator, table_for, table_to_fit
from nearkin.explain.rows import frame_of
from nearkin.imputation.gaps import Gaps
from nearkin.imputation.model import Learned, Model
from nearkin.imputation.reading import infer_schema, written
from nearkin.search import check_device
from nearkin.table import Schema, as_table
from nearkin.table.store import Cells


@dataclass(eq=False, repr=False)
class AutoImputer(OneToOneFeatureMixin, TransformerMixin, RawTableEstimator):
    """Fill each gap from the rows that are near in what matters for its column.

    Numbers, dates and categories are filled with possible values, and the result has the type and
    the dtypes of the table that was given. Present cells never change.

    Parameters
    ----------
    columns : list, optional
        The columns to fill; by default all. The others still help to fill these.
    kinds : dict, optional
        Overrides the inferred kinds, as in ``{"zip": "category"}``.
    fill_all : bool, default False
        Fill even the gaps that seem to mean "does not apply", which otherwise stay.
    random_state : int, RandomState or None, default 0
        The seed of `sample`. Nothing else is random.
    n_jobs : int, optional
        Threads to use. None is every core that this process may use.
    device : {"cpu", "cuda"}, default="cpu"
        Where the search runs. An NVIDIA GPU gives the same answers, and needs the `gpu` extra.

    Attributes
    ----------
    columns_ : tuple of Field
        Each input column's `name`, `kind`, whether it is `used`, and the `reason`.
    inapplicable_ : dict
        For each column that does not always apply, the cases in which it does not, as text.

    Examples
    --------
    >>> trips = pd.DataFrame({"km": np.arange(40) ** 1.2, "by": ["bike"] * 16 + ["car"] * 24})
    >>> AutoImputer().fit(trips).transform(pd.DataFrame({"km": [7], "by": [None]}))["by"].tolist()
    ['bike']
    """

    _: KW_ONLY
    columns: Any = None
    kinds: Any = None
    fill_all: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    device: str = "cpu"

    _restored_attributes = ("model_", "schema_", "_cells")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the donors: a pandas, polars or PyArrow frame, or a 2-D array.

        How to fill a column is learned from them when it first has a gap to fill.
        """
        thread_count(self.n_jobs)
        check_device(self.device)
        table = table_to_fit(X)
        schema = infer_schema(table, self.kinds)
        cells = Cells.read(schema, table, None)
        model = Model(schema, cells.encode(schema).matrix)
        model.search_on(self.device)
        model.chosen(self.columns)  # refuses a wrong name now, and not at the first transform
        self.schema_, self._cells, self.model_ = schema, cells, model
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with the best guess in each gap."""
        (X,) = computed(X)
        gaps = self.gaps(X)
        return written(X, self.schema_, gaps.guessed(self.n_jobs))

    def sample(self, X: Any, n_draws: int) -> list[Any]:
        """Several plausible copies of `X`, for multiple imputation.

        Each fill is some donor's own value, and the copies differ as much as it is in doubt.
        """
        return list(self.draws(X, n_draws))

    def draws(self, X: Any, n_draws: int) -> Iterator[Any]:
        """The tables of `sample`, one at a time."""
        (X,), count = computed(X), check_count(n_draws, "n_draws")
        gaps, seeds = self.gaps(X), check_random_state(self.random_state).randint(2**31, size=count)
        return (written(X, self.schema_, rows) for rows in gaps.drawn(seeds.tolist(), self.n_jobs))

    def donors(self, X: Any, row: int, column: Any, count: int = 10) -> pd.DataFrame:
        """The weightiest donors for one cell of `X`, which is taken to be empty.

        The frame has each donor's `row` in the table given to `fit`, the `weight` of its value in
        the fill, and its cells. What the weights of all the donors leave of 1 goes to the additive
        model and the column's mean.
        """
        check_is_fitted(self)
        table, schema = as_table(*computed(X)), self.schema_
        if not (isinstance(row, int | np.integer) and 0 <= row < len(table)):
            raise InputError(f"row must be a position from 0 to {len(table) - 1:,}, not {row!r}.")
        variable, query = self.model_.chosen([column])[0], schema.encode(table.take([row]))
        nearest = slice(check_count(count, "count"))
        found, weights = (own[nearest] for own in self.model_.donors(query, variable))
        cells = schema.decode(self.model_.rows[found])
        return frame_of([("row", self.model_.numbers[found]), ("weight", weights), *cells.items()])

    @property
    def inapplicable_(self) -> dict[str, list[str]]:
        schema, model = self.schema_, self.model_
        return {
            schema.used[field].name: [rule.described(schema) for rule in rules]
            for field, rules in zip(model.fields, model.learned.rules, strict=True)
            if rules
        }

    def gaps(self, X: Any) -> Gaps:
        """The cells of `X` that are to be filled."""
        check_is_fitted(self)
        table = table_for(X, self.schema_, "AutoImputer")
        self.model_.search_on(self.device)
        return Gaps.of(self.model_, table, self.columns, self.fill_all)

    def to_state(self) -> dict[str, Any]:
        """The used columns and what is learned of them, which for this is every one."""
        check_is_fitted(self)
        self.model_.learn(self.model_.fillable, self.n_jobs)
        learned = encode(self.model_.learned)
        return {"schema": self.schema_.state(), "cells": self._cells.state(), "learned": learned}

    def restore_state(self, state: dict[str, Any]) -> None:
        """Become the model that `to_state` described."""
        schema, cells = Schema.from_state(state["schema"]), Cells.from_state(state["cells"])
        cells.check_against(schema, None)
        model = Model(schema, cells.encode(schema).matrix, decode(Learned, state["learned"]))
        model.check()
        model.search_on(self.device)
        self.schema_, self._cells, self.model_ = schema, cells, model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
