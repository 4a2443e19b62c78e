"""The arguments and options that several commands share, those for reading a table among them."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

from typer import Argument, Option

from nearkin.core.display import printable
from nearkin.core.errors import InputError


def column_option(flag: str, text: str) -> Any:
    return Option(flag, metavar="COLUMN", help=text)


TablePath = Annotated[
    str,
    Argument(metavar="TABLE", help="A CSV, Parquet, Excel or JSON file, or - for standard input."),
]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model that fit saved.")]
Out = Annotated[
    str | None, Option(metavar="FILE", help="Write a .csv, .tsv, .parquet or .xlsx file.")
]
Probability = Annotated[
    float | None,
    Option("--min-probability", metavar="P", help="Link pairs this likely; by default 0.5."),
]
Report = Annotated[
    str | None, Option(metavar="FILE.html", help="Write a report, which shows real rows.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Task = Annotated[
    Literal["classification", "regression"] | None,
    Option(case_sensitive=False, help="By default, inferred from the target."),
]
Id = Annotated[str | None, column_option("--id", "Names each row; never compared.")]
Group = Annotated[
    str | None,
    column_option(
        "--group", "Rows that share a value are held out together, and the column is not compared."
    ),
]
RowWeight = Annotated[str | None, column_option("--row-weight", "What each row counts for.")]
Thresholds = Annotated[
    list[str] | None,
    Option("--threshold", metavar="CLASS=P", help="Predict that class from probability P up."),
]
By = Annotated[
    list[str] | None, column_option("--by", "Also score each level of this. May be repeated.")
]
Device = Annotated[
    str,
    Option(
        metavar="NAME",
        callback=lambda name: _checked_device(name.lower()),
        help="Where to search: cpu, or cuda for an NVIDIA GPU.",
    ),
]
NoRows = Annotated[bool, Option("--no-rows", help="Show no row of the data in the report.")]
Ignore = Annotated[
    list[str] | None, column_option("--ignore", "Leave a column out. May be repeated.")
]
Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind",
        metavar="COLUMN=KIND",
        help="number, category, ordered, date, text, vector, place, identifier or constant. "
        "ordered:low,mid,high gives the order too. May be repeated.",
    ),
]


def _checked_device(name: str) -> str:
    """A GPU that is not there is refused before any table is read."""
    if name != "cpu":
        from nearkin.search import check_device

        check_device(name)
    return name


def parsed_thresholds(given: list[str] | None) -> dict[str, float] | None:
    """The probability that `--threshold` gives each class."""
    return dict(map(_threshold, given)) if given else None


def _threshold(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    try:
        limit = float(number)
    except ValueError:
        limit = 0.0
    if not label or not 0 < limit <= 1:
        shown = printable(text, 60)
        raise InputError(
            f"--threshold takes CLASS=P with 0 < P ≤ 1, such as bad=0.1, not '{shown}'."
        )
    return label, limit


def _reading_option(kind: Any, metavar: str, text: str, *flag: str) -> Any:
    panel = "Reading the table, if in doubt"
    return Annotated[kind | None, Option(*flag, metavar=metavar, help=text, rich_help_panel=panel)]


_READING_OPTIONS = {
    "encoding": _reading_option(str, "NAME", "Such as utf-8, utf-16 or cp1252."),
    "sep": _reading_option(str, "CHARACTER", "The separator, or tab or space."),
    "sheet": _reading_option(str, "NAME", "The sheet of a workbook."),
    "decimal": _reading_option(str, "MARK", "The decimal mark: point or comma."),
    "dates": _reading_option(str, "ORDER", "day-first or month-first."),
    "missing": _reading_option(
        list[str], "VALUE", "Read it as a gap, such as -999. May be repeated."
    ),
    "no_header": _reading_option(
        bool, "", "The first row is data; columns are x0, x1, ...", "--no-header"
    ),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, which reach it as `reading`, a `ReadOptions`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        from nearkin.io.source import ReadOptions

        chosen = {
            name: value for name in _READING_OPTIONS if (value := given.pop(name)) is not None
        }
        command(reading=ReadOptions(header=not chosen.pop("no_header", False), **chosen), **given)

    parameters = [own for own in signature(command).parameters.values() if own.name != "reading"]
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READING_OPTIONS.items()
    ]
    # Typer reads both the signature and the annotations.
    with_options.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
