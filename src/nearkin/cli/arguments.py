"""The commands and their options. Each loads its work only when run, which keeps --help quick."""

from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from nearkin import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _column(name: str, text: str) -> Any:
    return Option(name, metavar="COLUMN", help=text)


def _reading(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Reading the table, if in doubt")


Table = Annotated[
    str, Argument(metavar="TABLE", help="A CSV, Parquet or xlsx file, or - for standard input.")
]
Model = Annotated[str, Argument(metavar="MODEL", help="A model that fit saved.")]
Out = Annotated[
    str | None, Option(metavar="FILE", help="Write a .csv, .tsv, .parquet or .xlsx file.")
]
Report = Annotated[
    str | None, Option(metavar="FILE.html", help="Write a report, which shows real rows.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Task = Annotated[
    Literal["classification", "regression"] | None,
    Option(case_sensitive=False, help="By default, inferred from the target."),
]
Id = Annotated[str | None, _column("--id", "Names each row; never compared.")]
Group = Annotated[str | None, _column("--group", "Rows that share a value are held out together.")]
Ignore = Annotated[list[str] | None, _column("--ignore", "Leave a column out. May be repeated.")]
Kind = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=KIND",
        help="number, category, ordered, date, identifier, free text or constant. "
        "ordered:low,mid,high gives the order too. May be repeated.",
    ),
]
Encoding = Annotated[str | None, _reading("NAME", "Such as utf-8, utf-16 or cp1252.")]
Sep = Annotated[str | None, _reading("CHARACTER", "The separator, or tab or space.")]
Sheet = Annotated[str | None, _reading("NAME", "The sheet of a workbook.")]
Decimal = Annotated[str | None, _reading("MARK", "The decimal mark: point or comma.")]
Dates = Annotated[str | None, _reading("ORDER", "day-first or month-first.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"nearkin {__version__}")
        raise typer.Exit


@app.callback()
def nearkin(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Predict from the most similar rows of a table."""


@app.command()
def fit(
    table: Table,
    target: Annotated[str, _column("--target", "The column to predict.")],
    out: Annotated[
        str | None, Option(metavar="MODEL", help="Save the model. It holds the training rows.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="TABLE", help="Score on this table, not on held-out rows.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    task: Task = None,
    id_column: Id = None,
    group: Group = None,
    ignore: Ignore = None,
    kind: Kind = None,
    k: Annotated[
        int | None, Option("--k", min=1, metavar="N", help="Fix the number of neighbours.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Fix the metric, such as euclidean or gower.")
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="NAME", help="Fix the vote: uniform, distance or distance_squared."),
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Learn to predict a column, and score the model on rows that it has not seen."""
    from nearkin.core.threads import thread_count
    from nearkin.kernels.learning.head_start import compile_alongside

    if k is None and metric is None and weights is None and thread_count() > 1:
        compile_alongside()

    from nearkin.cli import fitting, inputs

    options = inputs.ReadOptions(encoding, sep, sheet, decimal, dates)
    roles = inputs.Roles(target, id_column, group, ignore or [], kind or [])
    fixed = {
        "n_neighbors": k,
        "metric": metric and metric.lower(),
        "weights": weights and weights.lower(),
    }
    fitting.fit(table, options, roles, task, fixed, test, fitting.Outputs(out, report, as_json))


@app.command()
def predict(
    model: Model,
    table: Table,
    out: Out = None,
    coverage: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add intervals or sets that hold the truth this often."),
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Predict each row of a table of any length. Prints CSV unless --out is given."""
    from nearkin.cli import inputs, predicting

    options = inputs.ReadOptions(encoding, sep, sheet, decimal, dates)
    predicting.predict(model, table, options, out, coverage)


@app.command()
def evaluate(
    model: Model,
    table: Table,
    report: Report = None,
    as_json: Json = False,
    target: Annotated[str | None, _column("--target", "By default, the model's own.")] = None,
    group: Annotated[
        str | None, _column("--group", "Rows that share a value count as one.")
    ] = None,
    encoding: Encoding = None,
    sep: Sep = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Score a model on a table that holds the target."""
    from nearkin.cli import fitting, inputs

    options = inputs.ReadOptions(encoding, sep, sheet, decimal, dates)
    fitting.evaluate(
        model,
        table,
        options,
        inputs.Roles(target, group=group),
        fitting.Outputs(None, report, as_json),
    )


@app.command()
def explain(
    model: Model,
    table: Table,
    row: Annotated[int, Option(min=0, metavar="N", help="The row to explain; the first is 0.")],
    as_json: Json = False,
    encoding: Encoding = None,
    sep: Sep = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Show the training rows behind one prediction."""
    from nearkin.cli import inputs, predicting

    options = inputs.ReadOptions(encoding, sep, sheet, decimal, dates)
    predicting.explain(model, table, options, row, as_json)


@app.command()
def impute(
    table: Table,
    out: Out = None,
    kind: Kind = None,
    encoding: Encoding = None,
    sep: Sep = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Fill a table's gaps from its most similar rows. Prints CSV unless --out is given."""
    from nearkin.cli import cleaning, inputs

    options = inputs.ReadOptions(encoding, sep, sheet, decimal, dates)
    cleaning.impute(table, options, inputs.Roles(kinds=kind or []), out)


@app.command()
def audit(
    table: Table,
    target: Annotated[str | None, _column("--target", "Without it, only outliers.")] = None,
    out: Out = None,
    as_json: Json = False,
    task: Task = None,
    id_column: Id = None,
    group: Group = None,
    ignore: Ignore = None,
    kind: Kind = None,
    encoding: Encoding = None,
    sep: Sep = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Rank likely wrong labels, duplicates that disagree, and outliers."""
    from nearkin.cli import cleaning, inputs

    options = inputs.ReadOptions(encoding, sep, sheet, decimal, dates)
    roles = inputs.Roles(target, id_column, group, ignore or [], kind or [])
    cleaning.audit(table, options, roles, task, out, as_json)
