"""A command's inputs: its model, and its table split into the parts that the options assign."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from nearkin.core.errors import InputError
from nearkin.explain.protocols import Predictor
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.storage import load
from nearkin.table import Column, OrderedField, Schema, Table
from nearkin.table.parse.levels import count_levels, known_order, natural_order
from nearkin.table.text import quoted


@dataclass(frozen=True)
class Roles:
    """The columns that the options name, as they were typed."""

    target: str | None = None
    id: str | None = None
    group: str | None = None
    ignored: Sequence[str] = field(default_factory=list)
    kinds: Sequence[str] = field(default_factory=list)
    times: Sequence[str] = field(default_factory=list)
    row_weight: str | None = None
    exposure: str | None = None
    subjects: Sequence[str] = field(default_factory=list)
    by: Sequence[str] = field(default_factory=list)
    increasing: Sequence[str] = field(default_factory=list)
    decreasing: Sequence[str] = field(default_factory=list)


class Parts(NamedTuple):
    """A table split by role, in the form that `fit` and `audit` take."""

    X: Table
    y: Column | None
    groups: Column | None
    row_weights: pd.Series | None
    id_column: str | None
    kinds: dict[str, Any] | None
    set_aside: dict[str, str]  # the columns that are not in X, other than the target, and why
    whole: Table
    monotonic: dict[str, int] | None


def read_rows(path: str, options: ReadOptions, expected: Sequence[str] = ()) -> Table:
    """Read a table to fit on, which must have a row."""
    table = read_raw(path, options, expected)
    if not len(table):
        raise InputError(f"{table.source.name} has a header but no rows.")
    return table


def read_parts(path: str, options: ReadOptions, roles: Roles) -> Parts:
    """Read a table and split it. Roles that contradict each other are refused."""
    table = read_rows(path, options, [roles.target] if roles.target else [])
    y, ids, groups, weights = (
        None if name is None else table.column(name)
        for name in (roles.target, roles.id, roles.group, roles.row_weight)
    )
    exposures = [] if roles.exposure is None else [roles.exposure]
    named = {"--time": roles.times, "--subject": roles.subjects, "--exposure": exposures}
    named |= {"--increasing": roles.increasing, "--decreasing": roles.decreasing}
    kept = {table.column(name).name: flag for flag, names in named.items() for name in names}
    set_aside = {table.column(name).name: "ignored" for name in roles.ignored}
    if groups is not None:
        set_aside[groups.name] = "group"
    if weights is not None:
        set_aside[weights.name] = "row weight"
    if ids is not None:
        set_aside.pop(ids.name, None)
    if y is not None and (y.name in set_aside or y.name in kept or y is ids):
        raise InputError(
            f"{quoted(y.name)} is the target, so it cannot be --id, --group, --time, --subject, "
            "--row-weight, --exposure, --increasing, --decreasing or --ignore."
        )
    for name in kept.keys() & set_aside:
        raise InputError(
            f"{quoted(name)} is {kept[name]}, so it cannot be --group, --row-weight or --ignore."
        )
    dropped = [*set_aside, *([] if y is None else [y.name])]
    if len(dropped) == len(table.columns):
        raise InputError(f"{table.source.name} has no other column to compare rows by.")
    kinds = given_kinds(table, roles.kinds, set_aside)
    if y is not None and y.name in kinds:
        y = _in_order(y, kinds.pop(y.name))
    kinds = {name: "category" for name in kept if kept[name] == "--subject"} | kinds
    id_name = None if ids is None else ids.name
    X, numbers = table.drop(dropped), row_weights(table, roles.row_weight)
    return Parts(
        X, y, groups, numbers, id_name, kinds or None, set_aside, table, _monotonic(table, roles)
    )


def _monotonic(table: Table, roles: Roles) -> dict[str, int] | None:
    """The setting that `--increasing` and `--decreasing` stand for."""
    rising, falling = (
        [table.column(x).name for x in own] for own in (roles.increasing, roles.decreasing)
    )
    for name in set(rising) & set(falling):
        raise InputError(f"{quoted(name)} cannot be both --increasing and --decreasing.")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None


def row_weights(table: Table, name: str | None) -> pd.Series | None:
    """The column that `--row-weight` names, as numbers."""
    if name is None:
        return None
    column = table.select([name])
    weights = Schema.infer(column, {name: "number"}).encode(column)[:, 0]
    if (wrong := ~(weights >= 0)).any():
        raise table.column(name).refuse(
            int(wrong.argmax()), "is not a weight. --row-weight needs a number from 0 in every row."
        )
    return pd.Series(weights, name=column.names[0])  # a model remembers the name


def given_kinds(
    table: Table, kinds: Sequence[str], set_aside: Collection[str] = ()
) -> dict[str, Any]:
    """The kind of each column that `--kind` names."""
    return dict(_kind(table, given, set_aside) for given in kinds)


def _kind(table: Table, given: str, set_aside: Collection[str]) -> tuple[str, Any]:
    """The column and kind of one `--kind COLUMN=KIND`.

    A name or a level may itself hold `=`, so the cut is the last one that leaves a column.
    """
    cuts = [place for place, mark in enumerate(given) if mark == "="]
    if not cuts:
        raise InputError(f"--kind takes COLUMN=KIND, such as zip=category, not {quoted(given)}.")
    cut = next((cut for cut in reversed(cuts) if table.find(given[:cut])), cuts[-1])
    name, (kind, _, levels) = table.column(given[:cut]).name, given[cut + 1 :].partition(":")
    if name in set_aside:
        raise InputError(f"--kind is for compared columns, not {quoted(name)}.")
    if levels and kind.strip().lower() == "ordered":
        return name, [level.strip() for level in levels.split(",")]
    return name, given[cut + 1 :].strip()


def _in_order(target: Column, kind: Any) -> Column:
    """The target with the order that `--kind` gives its classes."""
    if isinstance(kind, list):
        order = OrderedField.in_order(target, kind).levels
    elif kind.lower() == "ordered":
        labels = list(count_levels(target))
        order = tuple(known_order(labels) or natural_order(labels))
    else:
        raise InputError(
            f"--kind is for compared columns, not {quoted(target.name)}. For the target, use "
            "--task, or the kind ordered:low,mid,high if its classes have an order."
        )
    return replace(target, declared=order, ordered=True)


def load_predictor(path: str, device: str) -> Predictor:
    model = load(path, device)
    if not isinstance(model, Predictor):
        raise InputError(f"{quoted(path)} holds a {type(model).__name__}, which does not predict.")
    return model
