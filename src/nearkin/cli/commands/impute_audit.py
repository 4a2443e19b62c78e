"""The commands that clean a table: `nearkin impute` and `nearkin audit`."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nearkin.cli.console import check_one_prints, note, present, show
from nearkin.cli.options import (
    Device,
    Group,
    Id,
    Ignore,
    Json,
    Kinds,
    Out,
    TablePath,
    Task,
    column_option,
    reads_tables,
)
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from nearkin.io.source import ReadOptions
    from nearkin.table import Table


@reads_tables
def impute(
    path: TablePath,
    reading: "ReadOptions",
    out: Out = None,
    columns: Annotated[
        list[str] | None, column_option("--column", "Fill only this column. Repeatable.")
    ] = None,
    flags: Annotated[
        bool, Option("--flags", help="Add a column NAME_filled that marks the filled cells.")
    ] = False,
    draws: Annotated[
        int | None,
        Option(
            "--draws", metavar="N", min=1, help="Write N plausible tables, numbered after --out."
        ),
    ] = None,
    seed: Annotated[
        int, Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Of the draws.")
    ] = 0,
    fill_all: Annotated[
        bool, Option("--fill-all", help="Fill even the gaps that mean 'does not apply'.")
    ] = False,
    kinds: Kinds = None,
    device: Device = "cpu",
) -> None:
    """Fill a table's gaps from its most similar rows. Prints CSV unless --out is given."""
    from nearkin.cli.inputs import Roles, read_parts
    from nearkin.insight.imputation import impute_table
    from nearkin.io.write import check_table_output, write_table

    paths: list[Any] = _numbered(out, draws) if draws else [out]
    for each in paths:
        check_table_output(each, [path])
    reading.every_row = True  # the result may be pasted beside its input
    parts = read_parts(path, reading, Roles(kinds=kinds or []))
    settings = {"columns": columns or None, "fill_all": fill_all, "random_state": seed}
    imputation = impute_table(parts.X, parts.kinds, device=device, **settings)
    tables = imputation.imputer.draws(parts.X, draws) if draws else [imputation.table]
    for table, each in zip(tables, paths, strict=True):
        write_table(_flagged(table, imputation.filled) if flags else table, each)
    show(imputation, aside=out in (None, "-"))
    if draws:
        names = " to ".join(dict.fromkeys([paths[0], paths[-1]]))
        note(f"Wrote {names}. The errors above are those of the best guess, and not of a draw.")


def _numbered(out: str | None, count: int) -> list[str]:
    """Such as filled-1.csv and filled-2.csv, for filled.csv."""
    if out is None or out == "-":
        raise InputError("--draws writes several files, so give --out a name such as filled.csv.")
    stem, suffix = os.path.splitext(out)
    return [f"{stem}-{number:0{len(str(count))}}{suffix}" for number in range(1, count + 1)]


def _flagged(table: "Table", filled: "dict[str, np.ndarray]") -> "Table":
    """The table with a further column of 0 and 1 for each that has a fill."""
    from nearkin.table.frames import column_of

    marks = [
        column_of(f"{name}_filled", own.astype(int), table.source) for name, own in filled.items()
    ]
    if taken := [mark.name for mark in marks if table.find(mark.name)]:
        raise InputError(f"--flags would add a column {taken[0]!r}, but the table has one already.")
    return replace(table, columns=[*table.columns, *marks])


@reads_tables
def audit(
    path: TablePath,
    reading: "ReadOptions",
    target: Annotated[str | None, column_option("--target", "Without it, only outliers.")] = None,
    out: Out = None,
    as_json: Json = False,
    task: Task = None,
    id_column: Id = None,
    group: Group = None,
    ignore: Ignore = None,
    kinds: Kinds = None,
    device: Device = "cpu",
) -> None:
    """Rank likely wrong labels, duplicates that disagree, and outliers."""
    from nearkin.cli.inputs import Roles, read_parts
    from nearkin.insight.audit import auditing
    from nearkin.io.write import check_table_output

    check_table_output(out, [path])
    check_one_prints(out, as_json)
    parts = read_parts(path, reading, Roles(target, id_column, group, ignore or [], kinds or []))
    found = auditing.audit(
        parts.X,
        parts.y,
        task=task,
        groups=parts.groups,
        kinds=parts.kinds,
        id_column=parts.id_column,
        device=device,
    )
    present(found, out, as_json)
