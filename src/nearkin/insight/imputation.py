"""k-NN imputation of a raw table, with a test of how good it is.

A gap is filled from its donors, the nearest rows that have a value in that column. The test hides
known cells and imputes them in the same way.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

from nearkin.core.display import counted, figure, percent, printable, rendered, text_table
from nearkin.core.errors import InputError, warn
from nearkin.distance import TAILS, ScaledSpace
from nearkin.estimators.raw_tables import check_comparable
from nearkin.plain.donors import Donors
from nearkin.table import CategoryField, DateField, Field, NumberField, Schema, as_table
from nearkin.table.filling import fill_gaps, is_fillable, is_gap
from nearkin.table.kinds.category import WordedCategoryField
from nearkin.table.kinds.field import ASKED, Profile
from nearkin.table.kinds.place import PlaceField
from nearkin.table.names import is_named_like_a_code
from nearkin.table.parse.gaps import value_gaps
from nearkin.table.text import quoted
from nearkin.validation.duplicates import leave_out_groups

_NEIGHBORS = 10
# Two spreads count as much as a different level, as in Gelman's scaling of regression inputs. With
# one, a category that names the subject or the site is drowned by the numbers.
_UNIT = 2.0
# By whether a column is filled by vote. Under 1 / d² the nearest donor or two would decide it.
_WEIGHTS = {False: "distance_squared", True: "gaussian"}
_TRIALS_A_COLUMN, _FEWEST_TRIALS, _TRIALS_IN_ALL = 1000, 100, 20_000
_FEW_CODES, _ROWS_PER_CODE = 20, 4
_SECONDS_A_DAY = 86_400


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
    """

    name: str
    kind: str
    filled: int
    left: int = 0
    tested: int = 0
    measure: str | None = None
    error: float | None = None
    baseline: float | None = None


@dataclass(frozen=True, eq=False)
class Imputation:
    """The filled table, and a `ColumnFill` for each column that had a gap."""

    table: Any
    columns: list[ColumnFill]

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
                yield Text(f"Left {cells} empty in {name} ({column.kind}).")


def impute_table(X: Any, kinds: Mapping[Any, Any] | None = None) -> Imputation:
    """Fill each gap from the most similar rows, under the default distance.

    Only numbers, dates and categories are filled. Identifiers and constants are not compared.

    Parameters
    ----------
    X : table
    kinds : dict, optional
        A kind for each column whose inferred kind is to be overridden.
    """
    table = as_table(X)
    schema = Schema.infer(table, kinds)
    check_comparable(schema)
    longitudes = {field.longitude for field in schema.used if isinstance(field, PlaceField)}
    schema = _simplified(schema, table)
    rows = schema.encode(table)
    circles = [rows[:, at] for at, own in enumerate(schema.coordinates) if own.name in longitudes]
    ends = list(map(_unroll, circles))
    donors, fields = _donors(schema, rows), [schema.used[c.column] for c in schema.coordinates]
    is_blank = np.asarray(np.isnan(rows).all(axis=1))
    is_record = ~_is_padding(table, is_blank)
    if blank := int((is_blank & is_record).sum()):
        warn(
            f"With no cell to compare by, so filled with means and modes: {counted(blank, 'row')}."
        )
    gaps = _fill(schema, rows, donors, is_record)
    for degrees, end in zip(circles, ends, strict=True):
        degrees[degrees > end] -= 360
    fills = {fill.name: fill for fill in _tested_fills(donors, fields, gaps)}
    for field, column in zip(schema.fields, table.columns, strict=True):
        if not is_fillable(field) and (left := int(value_gaps(column.trimmed).sum())):
            fills[field.name] = ColumnFill(field.name, field.kind, 0, left)
    return Imputation(
        fill_gaps(X, schema, rows), [fills[name] for name in schema.names if name in fills]
    )


def _is_padding(table: Any, is_blank: np.ndarray) -> np.ndarray:
    """Which of the blank rows are a file's empty lines, and not records whose cells are missing."""
    is_padding = is_blank & bool(table.source.name)
    if is_padding.any():
        gaps = [value_gaps(column.trimmed) for column in table.take(is_padding).columns]
        is_padding[is_padding] = np.all(gaps, axis=0)
    return is_padding


def _fill(schema: Schema, rows: np.ndarray, donors: Donors, is_record: np.ndarray) -> np.ndarray:
    """Fill `rows`, and return where the gaps were, in the first coordinate of each field."""
    fillable = [is_fillable(field) for field in schema.used]
    columns = np.array([coordinate.column for coordinate in schema.coordinates])
    blank = [is_gap(block) for block in schema.blocks(rows)]
    gaps = (np.column_stack(blank) & fillable)[:, columns] & is_record[:, None]
    for voted, weights in _WEIGHTS.items():
        own = gaps & (donors.voted == voted)
        rows[own] = donors.values(donors.rows, own, _NEIGHBORS, weights)
    first = np.diff(columns, prepend=-1) > 0
    for words in np.flatnonzero(~first & gaps.any(axis=0)):
        _match_words(rows[:, words - 1], rows[:, words], gaps[:, words])
    return gaps & first


def _match_words(values: np.ndarray, codes: np.ndarray, filled: np.ndarray) -> None:
    """Where a word won, take the nearest value that it is seen with: 7 for `>7`, NaN for `N.V.`."""
    for code in np.unique(codes[filled & (codes > 0)]):
        seen, won = np.unique(values[~filled & (codes == code)]), filled & (codes == code)
        values[won] = seen[np.searchsorted((seen[:-1] + seen[1:]) / 2, values[won])]


def _simplified(schema: Schema, table: Any) -> Schema:
    """The schema in which each column that has gaps is of the kind that it is filled as.

    A place is two numbers, codes are a category, and a category has no words to give it away.
    """
    columns = {field.name: column for field, column in schema.paired(table)}
    gappy = {name for name, column in columns.items() if value_gaps(column.trimmed).any()}
    simple: dict[str, Field] = {}
    for field in schema.used:
        names = {field.name, *field.partners}
        if names & gappy and field.partners:
            simple |= {name: NumberField.asked(Profile(columns[name], table)) for name in names}
        elif names & gappy and isinstance(field, WordedCategoryField):
            simple[field.name] = field.without_words()
        elif names & gappy and _holds_codes(field, profile := Profile(columns[field.name], table)):
            known = profile.column.emptied(np.isnan(profile.contents.parsed.values))
            simple[field.name] = CategoryField.asked(Profile(known, table))
    return replace(schema, fields=tuple(simple.get(field.name, field) for field in schema.fields))


def _holds_codes(field: Field, profile: Profile) -> bool:
    """Whether only the column's own numbers can occur, as with postcodes or terms of 36 and 60."""
    if not isinstance(field, NumberField) or field.reason.startswith(ASKED):
        return False
    if not profile.is_whole or profile.contents.slips:
        return False
    levels = np.unique(profile.values)
    scattered = np.ptp(levels) > 3 * len(levels) and len(levels) <= _FEW_CODES
    recur = len(profile.values) >= _ROWS_PER_CODE * len(levels)
    return is_named_like_a_code(profile.name) or bool(scattered and recur)


def _unroll(longitudes: np.ndarray) -> int:
    """Shift longitudes in place, so that the circle is cut where it is emptiest.

    No mean then spans the cut. Returns where their range ended before: 180 or 360.
    """
    known = np.unique(longitudes[~np.isnan(longitudes)])
    stretches = np.diff(known, prepend=known[-1:] - 360)
    longitudes[longitudes < known[stretches.argmax()]] += 360
    return 180 if known[0] < 0 else 360


def _donors(schema: Schema, rows: np.ndarray) -> Donors:
    """A copy of the rows as donors, under the default distance."""
    with np.errstate(over="ignore"):
        too_wide = np.isinf(np.fmax.reduce(rows) - np.fmin.reduce(rows))
    if too_wide.any():  # the distance could bear it, but no mean or error of such values could
        raise InputError(
            f"The values in column {quoted(schema.coordinates[too_wide.argmax()].name)} lie too far"
            " apart to subtract. If the largest or the least stands for no data, leave it empty."
        )
    space = ScaledSpace.fit(rows, schema.coordinates, TAILS, unit=_UNIT)
    return Donors(rows.copy(), space.index(rows), space, schema)


def _tested_fills(donors: Donors, fields: list[Field], gaps: np.ndarray) -> Iterator[ColumnFill]:
    """Hide known cells of each column that has a gap, and fill them without their duplicates."""
    rows, columns = donors.rows, np.flatnonzero(gaps.any(axis=0)).tolist()
    if not columns:
        return
    duplicates = leave_out_groups(rows, np.zeros(len(rows)))
    most = np.clip(_TRIALS_IN_ALL // len(columns), _FEWEST_TRIALS, _TRIALS_A_COLUMN)
    shuffled, tested = np.random.default_rng(0).permutation(len(rows)), np.zeros_like(gaps)
    for column in columns:
        chosen = shuffled[~np.isnan(rows[shuffled, column])][:most]
        tested[chosen, column] = len(np.unique(duplicates[chosen])) > 1  # else none could fill it
    imputed = {
        voted: donors.refilled(tested & (donors.voted == voted), _NEIGHBORS, weights, duplicates)
        for voted, weights in _WEIGHTS.items()
    }
    for column in columns:
        field, count, own = fields[column], int(gaps[:, column].sum()), tested[:, column]
        if not donors.counts[column]:
            yield ColumnFill(field.name, field.kind, 0, count)
        elif not own.any():
            yield ColumnFill(field.name, field.kind, count)
        else:
            pair = rows[own, column], imputed[donors.voted[column]][own, column]
            errors = _errors(field, *pair, donors.priors[column], donors.counts[column])
            yield ColumnFill(field.name, field.kind, count, 0, int(own.sum()), *errors)


def _errors(
    field: Field, truth: np.ndarray, imputed: np.ndarray, prior: float, known: int
) -> tuple[str, float, float]:
    """The measure's name, the error of the imputed cells, and that of the mean or mode."""
    if field.has_levels:
        return "error rate", float(np.mean(imputed != truth)), float(np.mean(prior != truth))
    unit = _SECONDS_A_DAY if isinstance(field, DateField) else 1
    from_others = np.abs(prior - truth) * known / (known - 1)  # the mean without the hidden cell
    error, baseline = np.abs(imputed - truth).mean() / unit, from_others.mean() / unit
    return "mean absolute error", float(error), float(baseline)


def _figures(column: ColumnFill) -> list[str]:
    """A column's line in the printed table."""
    spell: Any = percent if column.measure == "error rate" else figure
    unit = " days" * (column.kind == DateField.kind and column.tested > 0)
    errors = [spell(value) + unit for value in (column.error, column.baseline)]
    return [column.name, column.kind, f"{column.filled:,}", f"{column.tested:,}", *errors]
