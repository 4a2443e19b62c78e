"""A raw table with its gaps filled, and a test of how good the fills are.

The test hides known cells and fills them in the same way. Their rows are first given the other gaps
that the column's real gaps come with, since a row that lacks one answer often lacks more. They are
then weighted, so that high and low fills are as common among them as among the real ones.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

from nearkin.core.display import counted, figure, percent, printable, rendered, text_table
from nearkin.imputation import AutoImputer
from nearkin.imputation.filler import Filler
from nearkin.imputation.limits import DAY
from nearkin.imputation.model import Model
from nearkin.imputation.reading import written
from nearkin.table import DateField, as_table
from nearkin.table.parse.gaps import value_gaps

_BANDS, _EVEN_WEIGHT = 10, 30  # of the fills; the gaps' worth of weight that is spread evenly


@dataclass(frozen=True)
class ColumnFill:
    """What became of one column's gaps.

    Attributes
    ----------
    name, kind : str
    filled, left : int
        How many gaps were filled, and how many stay empty.
    tested : int
        How many known cells were hidden, one at a time, and filled as a test.
    measure : str or None
        "error rate" for levels; otherwise "mean absolute error", in days for dates.
    error, baseline : float or None
        The measure on those cells, and the same for filling with the mean or commonest level.
    inapplicable : tuple of str
        The cases in which the column does not apply, and so was left empty.
    """

    name: str
    kind: str
    filled: int
    left: int = 0
    tested: int = 0
    measure: str | None = None
    error: float | None = None
    baseline: float | None = None
    inapplicable: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Imputation:
    """A table with its gaps filled.

    Attributes
    ----------
    table : table
    columns : list of ColumnFill
        One for each column that had a gap.
    filled : dict
        For each column with a fill, whether each of its cells is one.
    imputer : AutoImputer
        As it was fitted on the table.
    """

    table: Any
    columns: list[ColumnFill]
    filled: dict[str, np.ndarray]
    imputer: AutoImputer

    def to_dict(self) -> dict[str, Any]:
        """The columns' figures as JSON."""
        return {"columns": [asdict(column) for column in self.columns]}

    def __str__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Text | Table]:
        filled = [column for column in self.columns if column.filled]
        cells = counted(sum(column.filled for column in filled), "cell")
        yield Text(f"Filled {cells} in {counted(len(filled), 'column')}.")
        if filled:
            header = ("column", "kind", "filled", "tested", "error", "by mean or mode")
            yield text_table(header, map(_figures, filled), numbers=range(2, 6))
            yield Text(
                "The errors are on known cells that were hidden: the share of wrong levels, or the "
                "mean absolute error.",
                style="dim",
            )
        for column in self.columns:
            if column.left:
                name, cells = printable(column.name), counted(column.left, "cell")
                cases = printable(" or ".join(column.inapplicable))
                why = f": no row has a value where {cases}" if cases else f" ({column.kind})"
                yield Text(f"Left {cells} empty in {name}{why}.")


def impute_table(X: Any, kinds: Mapping[Any, Any] | None = None, **settings: Any) -> Imputation:
    """Fill a table's gaps by an `AutoImputer` of these `kinds` and `settings`, and test it."""
    table, imputer = as_table(X), AutoImputer(kinds=kinds, **settings)
    schema, model = imputer.fit(table).schema_, imputer.model_
    found = imputer.gaps(table)
    rows, empty, complete = found.rows, found.empty, found.guessed(imputer.n_jobs)
    wanted = {at: own[~model.gaps(complete[own], at)] for at, own in found.wanted.items()}
    # Of a number and its words, the number comes first, and stands for the column.
    variables = {schema.used[model.fields[at]].name: at for at in reversed(empty)}
    tested = [at for at in variables.values() if len(wanted.get(at, ()))]

    def test(at: int, filler: Filler) -> dict[str, Any]:
        return _tested(model, at, filler, rows[wanted[at]], complete[wanted[at]])

    figures = dict(zip(tested, model.each(test, tested, imputer.n_jobs), strict=True))
    cases, filled, columns = {} if imputer.fill_all else imputer.inapplicable_, {}, []
    for field, column in zip(schema.fields, table.columns, strict=True):
        at = variables.get(field.name, -1)
        gaps = int((empty[at] if at in empty else value_gaps(column.trimmed)).sum())
        if count := len(wanted.get(at, ())):
            filled[field.name] = np.isin(np.arange(len(table)), wanted[at])
        if gaps and (at in empty or imputer.columns is None):
            own = figures.get(at, {})
            own["inapplicable"] = tuple(cases.get(field.name, ()))
            columns.append(ColumnFill(field.name, field.kind, count, gaps - count, **own))
    return Imputation(written(X, schema, complete), columns, filled, imputer)


def _tested(
    model: Model, at: int, filler: Filler, asking: np.ndarray, answered: np.ndarray
) -> dict[str, Any]:
    """A `ColumnFill`'s figures, for a variable that the `asking` rows lack."""
    if (trials := model.trials(at)) is None:
        return {}
    donors, tried, variable = filler.donors, trials.tried, filler.donors.target.variable
    fills = filler.tested(trials, _as_gappy(donors.rows[: len(tried)], asking, model))
    weights = _as_common(fills, answered[:, variable.coordinate])
    field = model.schema.used[model.fields[at]]
    unit = DAY if isinstance(field, DateField) else 1
    error, baseline = (
        float(np.average(variable.errors(donors.cells[tried], own), weights=weights) / unit)
        for own in (fills, variable.best(donors.prior))
    )
    measure = "error rate" if field.has_levels else "mean absolute error"
    return {"tested": len(tried), "measure": measure, "error": error, "baseline": baseline}


def _as_common(fills: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Weights under which the test has as many high and low fills as the `real` gaps have."""
    edges = np.unique(np.quantile(fills, np.linspace(0, 1, _BANDS + 1), method="lower"))[1:]
    own, theirs = (edges.searchsorted(cells, "right") for cells in (fills, real))
    tested, asked = (np.bincount(bands, minlength=len(edges) + 1) for bands in (own, theirs))
    return asked[own] / tested[own] + _EVEN_WEIGHT / len(fills)


def _as_gappy(rows: np.ndarray, asking: np.ndarray, model: Model) -> np.ndarray:
    """The rows with further gaps from the `asking` ones, until each column lacks as many."""
    random, columns = np.random.default_rng(0), [own.column for own in model.schema.coordinates]
    own, theirs = np.isnan(rows).mean(axis=0), np.isnan(asking).mean(axis=0)
    chances = (theirs - own) / (theirs * (1 - own) + 1e-9)
    copied = random.random((len(rows), len(model.schema.used)))[:, columns] < chances
    return np.where(np.isnan(random.choice(asking, len(rows))) & copied, np.nan, rows)


def _figures(column: ColumnFill) -> list[str]:
    """A column's line in the printed table."""
    spell: Any = percent if column.measure == "error rate" else figure
    unit = " days" * (column.kind == DateField.kind and column.tested > 0)
    errors = [spell(value) + unit for value in (column.error, column.baseline)]
    return [column.name, column.kind, f"{column.filled:,}", f"{column.tested:,}", *errors]
