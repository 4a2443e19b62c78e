"""Show the tasks of `nearkin.progress` as bars on standard error."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from nearkin.progress import Advance


class Bars:
    """A listener that draws in a terminal or notebook, once work has lasted `delay` seconds."""

    def __init__(self, delay: float) -> None:
        console = Console(stderr=True)
        self._delay = delay
        self._lock = threading.Lock()
        self._display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (console.is_terminal or console.is_jupyter),
        )

    @contextmanager
    def __call__(self, label: str, total: int | None) -> Iterator[Advance]:
        with self._lock:
            if not self._display.tasks:
                self._timer = threading.Timer(self._delay, self._display.start)
                self._timer.start()
            bar = self._display.add_task(label, total=total)
        try:
            yield lambda steps: self._display.advance(bar, steps)
        finally:
            with self._lock:
                self._display.remove_task(bar)
                if not self._display.tasks:
                    self._timer.cancel()
                    self._timer.join()
                    if self._display.live.is_started:
                        self._display.stop()
