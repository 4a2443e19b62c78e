"""`nearkin explain`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearkin.cli.console import note, show, show_json
from nearkin.cli.options import Json, ModelPath, TablePath
from nearkin.cli.reading import reads_tables
from nearkin.core.display import counted
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.io.files import ReadOptions


@reads_tables
def explain(
    model_path: ModelPath,
    path: TablePath,
    reading: "ReadOptions",
    row: Annotated[int, Option(min=0, metavar="N", help="The row to explain; the first is 0.")],
    as_json: Json = False,
) -> None:
    """Show the training rows behind one prediction."""
    from nearkin.cli.inputs import load_predictor, needed_columns
    from nearkin.io.files import read_batches

    model, passed = load_predictor(model_path), 0
    for table in read_batches(path, reading, needed_columns(model)):
        if row < passed + len(table):
            explanation = model.explain(table.take([row - passed])).renumbered([row])
            note(*table.notes, f"Rows count from 0; row {row} is {table.where(row - passed)}.")
            return show_json(explanation.to_dict()) if as_json else show(explanation)
        passed += len(table)
    raise InputError(
        f"There is no row {row}: the table has {counted(passed, 'row')}, counted from 0."
    )
