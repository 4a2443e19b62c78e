"""The entry point: it runs a command, and turns however that ends into a message and exit code."""

import gc
import os
import signal
import sys
from contextlib import AbstractContextManager
from typing import Annotated, NoReturn

import typer

from nearkin import __version__
from nearkin.cli.commands.fit_evaluate import evaluate, fit
from nearkin.cli.commands.impute_audit import audit, impute
from nearkin.cli.commands.link import link
from nearkin.cli.commands.predict_explain import explain, predict
from nearkin.cli.commands.similar import similar
from nearkin.cli.commands.update import update
from nearkin.cli.console import note, warnings_as_notes, with_remedy
from nearkin.core import progress
from nearkin.core.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

MISTAKE = 2
_CLOSED_PIPE = 141
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


for command in (fit, predict, evaluate, explain, update, impute, audit, similar, link):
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


def main() -> None:
    """The entry point of the `nearkin` command."""
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup asks to ignore SIGHUP
            signal.signal(number, _stop)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports and compiling make millions of lasting objects. Looking among them for garbage, and
    # freeing them one by one at the end, would take a quarter of a short command's time.
    gc.set_threshold(1_000_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    try:
        with progress.listening(_Listener()), warnings_as_notes():
            try:
                app(arguments, prog_name="nearkin")
            finally:
                sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except InputError as error:
        note(f"Error: {with_remedy(error)}")
    except MemoryError:
        note("Error: this machine has too little memory for that. Try fewer rows or columns.")
    except BrokenPipeError:
        _drop_output()
        return _CLOSED_PIPE
    except OSError as error:
        _drop_output()
        note(f"Error: {error.strerror or error}.")
    return MISTAKE


def _stop(number: int, frame: object) -> NoReturn:
    """End by an exception, so that a half-written file is removed."""
    for each in _STOP_SIGNALS:  # a closing terminal may send two, and one would cut that short
        signal.signal(each, lambda number, frame: None)
    raise SystemExit(128 + number)


def _drop_output() -> None:
    """Discard unwritten output, or Python would try to flush it again on exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Listener:
    """The listener for progress: bars on a terminal, and anywhere a line on a slow first run."""

    def __init__(self) -> None:
        self.bars, self.told = progress.bars(), False

    def __call__(self, label: str, total: int | None) -> AbstractContextManager[progress.Advance]:
        if label == progress.COMPILING and not self.told:
            self.told = True
            note(f"{label}.")
        return self.bars(label, total)
