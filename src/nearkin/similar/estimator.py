"""AutoNeighbors: a raw table in, and the rows most like any row out."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nearkin.core.codec import decode, encode
from nearkin.core.errors import InputError, check_count, warn
from nearkin.core.threads import thread_count
from nearkin.estimators.lazy import computed
from nearkin.estimators.raw_tables import RawTableEstimator, by_input_column, table_to_fit
from nearkin.linkage import records, resolving
from nearkin.search import Index, check_device, fit_metric
from nearkin.similar.catalog import Catalog, Rows, check_has_rows, shown_rows, table_rows
from nearkin.similar.columns import (
    SpelledField,
    column_weights,
    infer_schema,
    mostly_text,
    only_weighted,
    telling_columns,
)
from nearkin.similar.duplicates import DuplicateGroups, groups_within
from nearkin.similar.encoders import CONSTANTS, Constants
from nearkin.similar.links import Links, Side, paired_columns
from nearkin.similar.matches import Matches, SpecialColumns
from nearkin.similar.metrics import TableMetric
from nearkin.table import Column, Schema, Table, as_table
from nearkin.table.store import Cells
from nearkin.table.text import listed, quoted


@dataclass(eq=False, repr=False)
class AutoNeighbors(RawTableEstimator):
    """Find the rows most like a row, in a table as it comes and with no target.

    Each column's kind is inferred. Identifiers are left out, numbers are scaled, and text is
    compared by its spelling. Equal rows are 0 apart and unrelated ones about 1.

    Parameters
    ----------
    n_neighbors : int, default 5
    kinds : dict, optional
        Overrides the inferred kinds, as in ``{"zip": "category", "email": "text"}``.
    column_weights : dict, optional
        What some columns count for, where the others count 1. A weight of 0 leaves one out.
    id_column : str or int, optional
        A column that names the rows, and is never compared. By default, an identifier.
    n_jobs : int, optional
        Threads to use. None is every core that this process may use.
    device : {"cpu", "cuda"}, default="cpu"
        Where the search runs. An NVIDIA GPU gives the same answers, and needs the `gpu` extra.

    Attributes
    ----------
    columns_ : tuple of Field
        Each input column's `name`, `kind`, whether it is `used`, and the `reason`.
    feature_weights_ : dict
        Each input column's share of the distance between rows. They sum to 1.
    id_column_ : str or None

    Examples
    --------
    >>> people = [["Ann Smith", 34], ["Bo Nilsson", 36], ["Carla Ruiz", 61]]
    >>> AutoNeighbors().fit(people).kneighbors([["Bo Nilson", 34]], 1, return_distance=False)
    array([[1]])
    """

    n_neighbors: int = 5
    _: KW_ONLY
    kinds: Any = None
    column_weights: Any = None
    id_column: str | int | None = None
    n_jobs: int | None = None
    device: str = "cpu"

    _restored_attributes = ("_metric", "_catalog", "_compared", "_table", "schema_")

    @property
    def catalog_(self) -> Catalog:
        """The fitted rows under their metric."""
        check_is_fitted(self)
        return replace(self._catalog, index=self._catalog.index.using(self.n_jobs, self.device))

    @cached_property
    def _catalog(self) -> Catalog:
        """Built at the first search: it is most of the memory, and record linkage needs none."""
        metric, points = self._metric, self._metric.points_of(self._compared)
        index = Index(points, fit_metric("euclidean", points), n_jobs=self.n_jobs, copy=False)
        rows = table_rows(self._table, index.rows, self._compared, self.id_column_)
        special = SpecialColumns.of(self.schema_.used, metric.text_encoders)
        return Catalog(metric, index, rows, self.id_column_, special)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows to be searched: a pandas, polars or PyArrow frame, or a 2-D array."""
        thread_count(self.n_jobs)
        check_device(self.device)
        table = table_to_fit(X)
        # Arrow shares a frame's numbers, which the caller may yet change.
        own = [c if c.holds == "text" else c.take(slice(None)) for c in table.columns]
        table = replace(table, columns=own)
        schema, id_name = infer_schema(table, self.kinds, self.id_column)
        weights = column_weights(schema, self.column_weights)
        schema = only_weighted(schema, weights, self.column_weights)
        texts = [field.name for field in schema.fields if isinstance(field, SpelledField)]
        # The user's own weights stand as they were given.
        weighted = any((self.column_weights or {}).values())
        pooled = not weighted and len(weights) > 1 and mostly_text(table, schema, texts)
        constants = CONSTANTS if pooled else replace(CONSTANTS, pooled_share=0.0)
        self._adopt(table, schema, weights, id_name, constants)
        if identifiers := [name for name in self._telling if not schema.field(name).used]:
            table.source.note(
                f"Too few rows share a value of {listed(identifiers)} to be alike by it, so it "
                "counts only for links and duplicates.",
                "kind",
            )
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """The nearest fitted rows to each row of `X`; without `X`, to each other.

        Returns their distances, if `return_distance`, and their positions in the table given to
        `fit`, the nearest first. Each is an array of shape (n_rows, n_neighbors).
        """
        distances, positions = self.catalog_.nearest(self._read(X), self._count(n_neighbors))
        return (distances, positions) if return_distance else positions

    def explain(self, X: Any = None, n_neighbors: int | None = None) -> Matches:
        """The same rows with their identifiers, and the columns where they agree and differ."""
        catalog, queries = self.catalog_, self._read(X)
        every = np.arange(len((queries or catalog.rows).numbers))
        return catalog.matches(queries, self._count(n_neighbors), every)

    def link(self, X: Any, *, columns: Any = None, min_probability: float | None = None) -> Links:
        """The pairs of a row of `X` and a fitted row that are likely records of one thing.

        Columns of the same name are compared, and all others are carried along.

        Parameters
        ----------
        columns : dict, optional
            Pairs columns of `X` with fitted ones of other names, as in ``{"title": "name"}``.
        min_probability : float, optional
            The least probability of a pair that is listed; by default 0.5.
        """
        check_is_fitted(self)
        least, queries = _least(min_probability), as_table(*computed(X))
        check_has_rows(queries)
        paired = paired_columns(queries, self._table, self._telling, columns)
        cells = [self._records(name, queries.column(own)) for name, own in paired.items()]
        return Links(
            *resolving.link(cells, len(queries), least, self.n_jobs),
            Side.of(queries, self.id_column_, [*paired.values()]),
            Side.of(self._table, self.id_column_, [*paired]),
        )

    def duplicates(
        self, within: float | None = None, *, min_probability: float | None = None
    ) -> DuplicateGroups:
        """The fitted rows that are likely records of one thing, in groups.

        Parameters
        ----------
        within : float, optional
            Link rows that are at most this far apart, instead of judging which are likely.
        min_probability : float, optional
            The least probability of the pair that brings a row into a group; by default 0.5.
        """
        check_is_fitted(self)
        least = _least(min_probability)
        if within is not None and not (isinstance(within, Real) and within >= 0):
            raise InputError(f"within must be a distance from 0 up, such as 0.3, not {within!r}.")
        if within is not None and min_probability is not None:
            raise InputError("Rows are grouped by a distance or by a probability, not by both.")
        names = self._telling if within is None else [field.name for field in self.schema_.used]
        cells = [self._records(name) for name in names]
        if within is None:
            found = resolving.deduplicate(cells, least, self.n_jobs)
        else:
            found = groups_within(self.catalog_, self._metric, cells, within)
        columns = {name: self._table.column(name).without(self.schema_.missing) for name in names}
        ids = self._table.column(self.id_column_) if self.id_column_ else None
        shown = partial(shown_rows, columns, ids)
        return DuplicateGroups.of(found, self._metric, self._compared, self.id_column_, shown)

    def to_state(self) -> dict[str, Any]:
        """The used columns, from which the metric is worked out anew.

        An identifier is saved only if it was chosen: an inferred one may be an e-mail address.
        """
        check_is_fitted(self)
        used = [field.name for field in self.schema_.used]
        id_name = None if self.id_column is None else self.id_column_
        for name in dict.fromkeys([self.id_column_, *self._telling]):
            if name and name not in (id_name, *used):
                warn(
                    f"Column {quoted(name)} is not saved. To keep it, make it the id column, or "
                    "give it the kind 'text'."
                )
        return self._state(id_name, [])

    def _pickled_state(self) -> dict[str, Any]:
        return self._state(self.id_column_, self._telling)

    def _state(self, id_name: str | None, further: list[str]) -> dict[str, Any]:
        kept = filter(None, [*(field.name for field in self.schema_.used), id_name, *further])
        return {
            "schema": self.schema_.state(),
            "spelled": [field.name for field in self.columns_ if isinstance(field, SpelledField)],
            "weights": self._metric.weights,
            "id_name": id_name,
            "constants": encode(self._metric.constants),
            "cells": Cells.of({name: self._table.column(name).cells for name in kept}).state(),
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        """Become the model that `to_state` described."""
        cells = Cells.from_state(state["cells"]).joined()
        schema = Schema.from_state(state["schema"])
        fields = tuple(
            SpelledField(f.name, f.reason, f.holds) if f.name in state["spelled"] else f
            for f in schema.fields
        )
        schema, weights = replace(schema, fields=fields), dict(state["weights"])
        constants = decode(Constants, state["constants"])
        self._adopt(as_table(cells), schema, weights, state["id_name"], constants)

    def _adopt(
        self,
        table: Table,
        schema: Schema,
        weights: dict[str, float],
        id_name: str | None,
        constants: Constants,
    ) -> None:
        columns = {f.name: table.column(f.name).without(schema.missing) for f in schema.used}
        metric = TableMetric.learn(columns, schema, weights, constants)
        self.__dict__.pop("_catalog", None)  # that of an earlier fit
        self._metric, self._compared = metric, columns
        self._table, self._telling = table, telling_columns(table, schema)
        self.schema_, self.id_column_, self.n_samples_fit_ = schema, id_name, len(table)
        self.feature_weights_ = by_input_column(schema, metric.column_shares.items())

    def _read(self, X: Any) -> Rows | None:
        return None if X is None else self.catalog_.read(as_table(*computed(X)))

    def _records(self, name: str, *others: Column) -> records.Cells:
        """A fitted column as record linkage compares it, after the `others` of other tables."""
        columns = [c.without(self.schema_.missing) for c in (*others, self._table.column(name))]
        return records.Cells.read(columns, isinstance(self.schema_.field(name), SpelledField))

    def _count(self, n_neighbors: int | None) -> int:
        return check_count(self.n_neighbors if n_neighbors is None else n_neighbors)


def _least(probability: Any) -> float:
    if probability is None:
        return resolving.LIKELY
    if not (isinstance(probability, Real) and 0 < float(probability) < 1):
        raise InputError(
            f"The least probability must be between 0 and 1, such as 0.9, not {probability!r}."
        )
    return float(probability)
