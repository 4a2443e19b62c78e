"""`nearkin evaluate`."""

from typing import TYPE_CHECKING, Annotated

from nearkin.cli.options import Json, ModelPath, NoRows, Report, RowWeight, TablePath, column_option
from nearkin.cli.reading import reads_tables

if TYPE_CHECKING:
    from nearkin.io.files import ReadOptions


@reads_tables
def evaluate(
    model_path: ModelPath,
    path: TablePath,
    reading: "ReadOptions",
    report: Report = None,
    no_rows: NoRows = False,
    as_json: Json = False,
    target: Annotated[str | None, column_option("--target", "By default, the model's own.")] = None,
    group: Annotated[
        str | None, column_option("--group", "Rows that share a value count as one.")
    ] = None,
    row_weight: RowWeight = None,
) -> None:
    """Score a model on a table that holds the target."""
    from nearkin.cli import fitting
    from nearkin.cli.inputs import Roles

    outputs = fitting.Outputs(None, report, not no_rows, as_json)
    fitting.evaluate(
        model_path, path, reading, Roles(target, group=group, row_weight=row_weight), outputs
    )
