"""`nearkin impute`."""

from typing import TYPE_CHECKING

from nearkin.cli.console import show
from nearkin.cli.options import Kinds, Out, TablePath
from nearkin.cli.reading import reads_tables

if TYPE_CHECKING:
    from nearkin.io.files import ReadOptions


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
