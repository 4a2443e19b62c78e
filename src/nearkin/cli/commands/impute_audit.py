"""The commands that clean a table: `nearkin impute` and `nearkin audit`."""

from typing import TYPE_CHECKING, Annotated

from nearkin.cli.console import present, show
from nearkin.cli.options import (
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
    from nearkin.io.source import ReadOptions


@reads_tables
def impute(path: TablePath, reading: "ReadOptions", out: Out = None, kinds: Kinds = None) -> None:
    """Fill a table's gaps from its most similar rows. Prints CSV unless --out is given."""
    from nearkin.cli.inputs import Roles, read_parts
    from nearkin.insight.imputation import impute_table
    from nearkin.io.write import check_table_output, write_table

    check_table_output(out, [path])
    reading.every_row = True  # the result may be pasted beside its input
    parts = read_parts(path, reading, Roles(kinds=kinds or []))
    imputation = impute_table(parts.X, parts.kinds)
    write_table(imputation.table, out)
    show(imputation, aside=out in (None, "-"))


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
) -> None:
    """Rank likely wrong labels, duplicates that disagree, and outliers."""
    from nearkin.cli.inputs import Roles, read_parts
    from nearkin.insight.audit import auditing
    from nearkin.io.write import check_table_output

    check_table_output(out, [path])
    if as_json and out == "-":
        raise InputError("--json and --out - would both print. Give --out a file.")
    parts = read_parts(path, reading, Roles(target, id_column, group, ignore or [], kinds or []))
    found = auditing.audit(
        parts.X,
        parts.y,
        task=task,
        groups=parts.groups,
        kinds=parts.kinds,
        id_column=parts.id_column,
    )
    present(found, out, as_json)
