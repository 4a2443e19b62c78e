"""The list of commands."""

from typing import Annotated

import typer

from nearkin import __version__
from nearkin.cli.commands.audit import audit
from nearkin.cli.commands.evaluate import evaluate
from nearkin.cli.commands.explain import explain
from nearkin.cli.commands.fit import fit
from nearkin.cli.commands.impute import impute
from nearkin.cli.commands.predict import predict
from nearkin.cli.commands.similar import similar
from nearkin.cli.commands.update import update

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, predict, evaluate, explain, update, impute, audit, similar):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        print(f"nearkin {__version__}")
        raise typer.Exit


@app.callback()
def nearkin(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Predict from the most similar rows of a table."""
