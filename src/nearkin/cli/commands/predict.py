"""`nearkin predict`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearkin.cli.console import note
from nearkin.cli.options import ModelPath, Out, TablePath
from nearkin.cli.reading import reads_tables
from nearkin.core.display import counted
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.io.files import ReadOptions


@reads_tables
def predict(
    model_path: ModelPath,
    path: TablePath,
    reading: "ReadOptions",
    out: Out = None,
    coverage: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add intervals or sets that hold the truth this often."),
    ] = None,
    thresholds: Annotated[
        list[str] | None,
        Option("--threshold", metavar="CLASS=P", help="Predict that class from probability P up."),
    ] = None,
    reasons: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Add the N columns that move each answer most. Slow."),
    ] = None,
    training: Annotated[
        bool, Option("--training", help="Answer a training row without itself.")
    ] = False,
) -> None:
    """Predict each row of a table of any length. Prints CSV unless --out is given."""
    from nearkin.cli.answers import Answers, Extras
    from nearkin.cli.inputs import load_predictor
    from nearkin.io.files import read_batches
    from nearkin.io.write import check_table_output, write_batches

    check_table_output(out, [model_path, path])
    if coverage is not None and not 0 < coverage < 1:
        raise InputError(f"--coverage is a share between 0 and 1, such as 0.9, not {coverage:g}.")
    model = load_predictor(model_path)
    answers = Answers(model, Extras(coverage, reasons, training), thresholds or [])
    tables = read_batches(path, reading, model.stored_rows().required_names, "Predicting")
    write_batches(answers.columns(tables), out)
    note(*answers.notes())
    if out not in (None, "-"):
        note(f"Wrote {counted(answers.rows, 'prediction')} to {out}.")
