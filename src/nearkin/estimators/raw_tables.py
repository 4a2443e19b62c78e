"""The base class and helpers of the estimators that take a raw table and infer its schema."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from nearkin.core.errors import InputError
from nearkin.estimators.lazy import computed
from nearkin.estimators.parameters import forwarded
from nearkin.plain.encoding import refuse_empty
from nearkin.table import Field, Schema, Table, as_table
from nearkin.table.kinds.registry import Kind, asked_kinds
from nearkin.table.text import listed


class RawTableEstimator(BaseEstimator):
    """An estimator that infers the kinds of its columns."""

    schema_: Schema
    columns_: tuple[Field, ...] = forwarded("schema_.fields")

    to_state: Callable[..., dict[str, Any]]
    restore_state: Callable[..., None]
    _restored_attributes: ClassVar[tuple[str, ...]]  # the objects that `restore_state` builds

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("The training columns had no names.")
        return np.array(self.schema_.names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fit as the plain data of a model file, which skops can hold too."""
        state = super().__getstate__()
        if state.keys().isdisjoint(self._restored_attributes):  # not fitted
            return state
        kept = {name: state[name] for name in state if name not in self._restored_attributes}
        return kept | {"fitted state": self._pickled_state()}

    def _pickled_state(self) -> dict[str, Any]:
        return self.to_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: state[name] for name in state if name != "fitted state"})
        if "fitted state" in state:
            self.restore_state(state["fitted state"])

    def __copy__(self) -> Self:
        """A copy shares what was fitted, which never changes, so nothing is built again."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin


def table_to_fit(X: Any) -> Table:
    """`X` as a table whose rows are to be compared with one another."""
    table = as_table(*computed(X))
    refuse_empty(table.shape)
    if len(table) < 2:
        raise InputError("X has 1 sample, and it takes two to compare.")
    return table


def table_for(X: Any, schema: Schema, owner: str) -> Table:
    """`X` as a table. One without names and of another width is refused in scikit-learn's words."""
    table = as_table(X)
    by_name = schema.matches_by_name(table.names, table.named)
    if len(table.columns) != len(schema.fields) and not by_name:
        raise InputError(
            f"X has {len(table.columns)} features, but {owner} is expecting "
            f"{len(schema.fields)} features as input. Without names, columns match by position."
        )
    return table


def given_kinds(table: Table, kinds: Any, id_column: Any) -> tuple[dict[str, Kind], str | None]:
    """The user's kinds with the id column's added, and that column's name in the table."""
    ids = {} if id_column is None else asked_kinds(table, {id_column: "identifier"})
    return asked_kinds(table, kinds) | ids, next(iter(ids), None)


def check_comparable(schema: Schema, hint: str = "If one holds numbers or categories") -> None:
    """Refuse a table of which no column is used."""
    if not schema.used:
        unused = listed([f"{field.name} ({field.kind})" for field in schema.fields])
        raise InputError(
            f"No column can be used to compare rows: {unused}. {hint}, give its kind.", "kind"
        )


def by_input_column(schema: Schema, weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The total weight of every column. A place's is divided between its halves."""
    totals = dict.fromkeys(schema.names, 0.0)
    partners = {field.name: field.partners for field in schema.used}
    for name, weight in weights:
        for each in (name, *partners[name]):
            totals[each] += float(weight) / (1 + len(partners[name]))
    return totals
