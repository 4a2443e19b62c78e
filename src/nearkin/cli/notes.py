"""What is a warning in Python is a note on the command line."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from nearkin.cli.console import note
from nearkin.cli.remedies import with_remedy
from nearkin.core.errors import NearkinWarning


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each warning once, although a table is read in batches and a model fitted in folds."""
    shown: set[str] = set()

    def show_once(message: Warning | str, *_: object) -> None:
        if (text := with_remedy(message)) not in shown:
            shown.add(text)
            note(f"Note: {text}")

    with warnings.catch_warnings(action="always", category=NearkinWarning):
        warnings.showwarning = show_once  # type: ignore[assignment]
        yield


@contextmanager
def withholding(remedies: Collection[str]) -> Iterator[None]:
    """Show no warning that has one of these remedies."""
    show = warnings.showwarning

    def show_others(message: Warning | str, *rest: Any) -> None:
        if getattr(message, "remedy", None) not in remedies:
            show(message, *rest)

    with warnings.catch_warnings():
        warnings.showwarning = show_others  # type: ignore[assignment]
        yield
