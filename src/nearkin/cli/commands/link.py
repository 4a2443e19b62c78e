"""`nearkin link`: join two tables that share no key."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nearkin.cli.console import check_one_prints, note, show, show_json
from nearkin.cli.options import Device, Id, Json, Kinds, Out, Probability, reads_tables
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.io.source import ReadOptions
    from nearkin.table import Table

Left = Annotated[str, Argument(metavar="LEFT", help="The table whose rows are the queries.")]
Right = Annotated[str, Argument(metavar="RIGHT", help="The table in which to find their partners.")]
Paired = Annotated[
    list[str] | None,
    Option("--pair", metavar="LEFT=RIGHT", help="Compare two columns. May be repeated."),
]
Carried = Annotated[
    list[str] | None,
    Option("--ignore", metavar="COLUMN", help="Carry it along uncompared. May be repeated."),
]
Unmatched = Annotated[
    bool, Option("--unmatched", help="Also write the rows of LEFT that have no partner.")
]


@reads_tables
def link(
    left: Left,
    right: Right,
    reading: "ReadOptions",
    paired: Paired = None,
    probability: Probability = None,
    unmatched: Unmatched = False,
    out: Out = None,
    as_json: Json = False,
    id_column: Id = None,
    ignore: Carried = None,
    kinds: Kinds = None,
    device: Device = "cpu",
) -> None:
    """Find the rows of two tables that are one thing, with the probability of each pair."""
    from nearkin.cli.inputs import given_kinds, read_rows
    from nearkin.io.files import read_raw
    from nearkin.io.write import check_table_output, write_batches
    from nearkin.similar import AutoNeighbors

    check_table_output(out, [left, right])
    if left == right == "-":
        raise InputError("LEFT and RIGHT cannot both be standard input.")
    check_one_prints(out, as_json)
    if unmatched and out is None:
        raise InputError("--unmatched adds rows to the file, so it needs --out.")
    rows = read_rows(right, reading)
    queries = read_raw(left, reading, rows.names)
    # A column that only LEFT has is carried along anyway.
    carried = [name for name in ignore or [] if rows.find(name) or not queries.find(name)]
    model = AutoNeighbors(
        kinds=given_kinds(rows, kinds or []),
        column_weights=dict.fromkeys(carried, 0),
        id_column=id_column,
        device=device,
    )
    columns = dict(_pair(given, queries) for given in paired or [])
    links = model.fit(rows).link(queries, columns=columns, min_probability=probability)
    if out is not None:
        write_batches([dict(links.to_frame(unmatched).items())], out)
    if as_json:
        show_json(links.to_dict())
    else:
        show(links, aside=out == "-")
    if out != "-" and not as_json:
        note("--out FILE writes all the pairs." if out is None else f"Wrote the pairs to {out}.")


def _pair(given: str, queries: "Table") -> tuple[str, str]:
    own, _, theirs = given.partition("=")
    if not (own and theirs):
        raise InputError(f"--pair takes LEFT=RIGHT, such as title=name, not {given!r}.")
    return queries.column(own).name, theirs
