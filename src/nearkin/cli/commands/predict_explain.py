"""The commands that answer rows: `nearkin predict` and `nearkin explain`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nearkin.cli.console import note, show, show_json
from nearkin.cli.options import (
    Device,
    Json,
    ModelPath,
    Out,
    TablePath,
    Thresholds,
    column_option,
    parsed_thresholds,
    reads_tables,
)
from nearkin.core.display import counted, printable
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.explain.protocols import AutoPredictor
    from nearkin.io.source import ReadOptions
    from nearkin.table import Table

Row = Annotated[int | None, Option(min=0, metavar="N", help="The row to explain; the first is 0.")]
Name = Annotated[
    str | None, Option("--id", metavar="VALUE", help="Or the row with this value in fit's --id.")
]
Limit = Annotated[
    int | None, Option(min=1, metavar="N", help="Similar rows to list: 5, or 10 with --json.")
]
Label = Annotated[
    str | None,
    Option("--class", metavar="CLASS", help="The class whose chance is explained."),
]
Coverage = Annotated[
    float | None, Option(metavar="SHARE", help="How sure the range is; by default 0.9.")
]
Training = Annotated[bool, Option("--training", help="Answer a training row without itself.")]
Page = Annotated[str | None, Option(metavar="FILE.html", help="Write one page to print.")]
Settings = Annotated[
    str | None,
    Option(metavar="FILE.toml", help="A title, labels and units, which make it a customer's page."),
]
To = Annotated[
    str | None, Option("--to", metavar="CLASS", help="Say what would have to change to get it.")
]
Fixed = Annotated[
    list[str] | None, column_option("--fixed", "Such a change leaves it alone. May be repeated.")
]
NoRows = Annotated[bool, Option("--no-rows", help="Keep the training rows off that page.")]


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
    quantiles: Annotated[
        str | None,
        Option(metavar="SHARES", help="Add these quantiles of a number, such as 0.1,0.5,0.9."),
    ] = None,
    thresholds: Thresholds = None,
    reasons: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Add the N columns that move each answer most. Slow."),
    ] = None,
    training: Training = False,
    device: Device = "cpu",
) -> None:
    """Predict each row of a table of any length. Prints CSV unless --out is given."""
    from nearkin.cli.inputs import load_predictor
    from nearkin.cli.predicting import Answers, Extras, parsed_quantiles
    from nearkin.io.files import read_batches
    from nearkin.io.write import check_table_output, write_batches

    check_table_output(out, [model_path, path])
    if coverage is not None and not 0 < coverage < 1:
        raise InputError(f"--coverage is a share between 0 and 1, such as 0.9, not {coverage:g}.")
    levels = None if quantiles is None else parsed_quantiles(quantiles)
    model = load_predictor(model_path, device)
    answers = Answers(
        model, Extras(coverage, levels, reasons, training), parsed_thresholds(thresholds)
    )
    tables = read_batches(path, reading, model.stored_rows().required_names, "Predicting")
    write_batches(answers.columns(tables), out)
    note(*answers.notes())
    if out not in (None, "-"):
        note(f"Wrote {counted(answers.rows, 'prediction')} to {out}.")


@reads_tables
def explain(
    model_path: ModelPath,
    path: TablePath,
    reading: "ReadOptions",
    row: Row = None,
    name: Name = None,
    limit: Limit = None,
    label: Label = None,
    coverage: Coverage = None,
    training: Training = False,
    to: To = None,
    fixed: Fixed = None,
    report: Page = None,
    settings: Settings = None,
    no_rows: NoRows = False,
    as_json: Json = False,
    device: Device = "cpu",
) -> None:
    """Show the reasons for one prediction, and the training rows behind it."""
    from nearkin.cli.inputs import load_predictor
    from nearkin.core.atomic import atomic, check_output
    from nearkin.explain.protocols import AutoPredictor
    from nearkin.io.files import read_batches

    if row is not None and name is not None:
        raise InputError("--row and --id both choose the row. Give one of them.")
    if (no_rows or settings) and report is None:
        flag = "--no-rows" if no_rows else "--settings"
        raise InputError(f"{flag} is for the page that --report writes.")
    inputs = [model_path, path, settings]
    if report is not None:
        check_output(report, inputs, "report")
    model = load_predictor(model_path, device)
    auto = model if isinstance(model, AutoPredictor) else None
    given: dict[str, Any] = {"label": label, "coverage": coverage, "training": training or None}
    given |= {"to": to, "fixed": fixed or None}
    options = {key: value for key, value in given.items() if value is not None}
    if options and auto is None:
        raise InputError(
            "--class, --coverage, --training, --to and --fixed need a model from nearkin fit or an "
            "Auto estimator."
        )
    tables = read_batches(path, reading, model.stored_rows().required_names)
    row, query = _numbered(tables, row) if name is None else _named(tables, auto, name)
    limit = limit or (10 if as_json else 5)
    explanation = model.explain(query, limit=limit, **options).renumbered([row])
    note(f"Rows count from 0; row {row} is {query.where(0)}.")
    if explanation[0].training_row is not None and not training:
        note("This is a training row. --training answers it without itself.")
    if report is not None:
        page = explanation.to_html(
            rows=not no_rows, source=Path(model_path).name, settings=settings
        )
        with atomic(report, inputs, "report") as file:
            file.write(page.encode())
        hides_rows = no_rows or (settings and explanation.classes)
        note(f"Wrote {report}" + ("." if hides_rows else ", which shows real training rows."))
    if as_json:
        show_json(explanation.to_dict())
    else:
        show(explanation)


def _numbered(tables: Iterable["Table"], row: int | None) -> tuple[int, "Table"]:
    """The row of that number. A table of one row needs none."""
    passed, first = 0, None
    for table in tables:
        if row is not None and row < passed + len(table):
            return row, table.take([row - passed])
        passed, first = passed + len(table), first or table
        if row is None and passed > 1:
            raise InputError("Choose the row to explain, with --row N or --id VALUE.")
    if row is None and first:
        return 0, first
    raise InputError(
        f"There is no row {row or 0}: the table has {counted(passed, 'row')}, counted from 0."
    )


def _named(
    tables: Iterable["Table"], model: "AutoPredictor | None", name: str
) -> tuple[int, "Table"]:
    """The one row that has this identifier, and its number."""
    from nearkin.table.text import quoted

    if model is None or (column := model.stored_rows().id_name) is None:
        raise InputError("The model was fitted without --id, so choose the row with --row N.")
    passed, rows, query = 0, list[int](), None
    for table in tables:
        if (ids := model.schema_.find(table, column)) is None:
            raise InputError(f"The table has no column {quoted(column)} in which to find --id.")
        if found := [at for at, text in enumerate(ids.texts()) if text == name.strip()]:
            rows, query = rows + [passed + at for at in found], table.take(found[:1])
        passed += len(table)
    if query is None:
        raise InputError(f"No row has {quoted(name)} in column {quoted(column)}.")
    if len(rows) > 1:
        numbers = printable(", ".join(map(str, rows)), 60)
        raise InputError(f"Rows {numbers} have {quoted(name)}. Choose one of them with --row.")
    return rows[0], query
