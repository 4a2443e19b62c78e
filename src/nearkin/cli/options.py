"""The arguments and options that several commands share."""

from typing import Annotated, Any, Literal

from typer import Argument, Option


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
    str | None, column_option("--group", "Rows that share a value are held out together.")
]
RowWeight = Annotated[str | None, column_option("--row-weight", "What each row counts for.")]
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
