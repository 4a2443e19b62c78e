"""Progress reporting. Long work announces a task, and the current listener, if any, shows it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

COMPILING = "Compiling for this processor; later runs reuse the result"

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def task(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce work of `total` steps. The context gives a function that takes the steps done."""
    listener = _listener.get()
    return listener(label, total) if listener else nullcontext(lambda steps: None)


def has_listener() -> bool:
    """Whether someone is already showing progress."""
    return _listener.get() is not None


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the tasks that start inside this context to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def bars(delay: float = 1.0) -> Listener:
    """A listener that shows the outermost task on standard error after `delay` seconds.

    It shows nothing where standard error is not a terminal or a notebook.
    """
    from rich.console import Console

    console = Console(stderr=True)
    outermost = threading.Lock()

    @contextmanager
    def show(label: str, total: int | None) -> Iterator[Advance]:
        if not (console.is_terminal or console.is_jupyter) or not outermost.acquire(blocking=False):
            yield lambda steps: None
            return
        from rich import progress as rich

        columns = rich.TextColumn("{task.description}", markup=False), rich.BarColumn()
        display = rich.Progress(
            *columns, rich.TaskProgressColumn(), rich.TimeElapsedColumn(),
            console=console, transient=True, redirect_stdout=False,
        )  # fmt: skip
        bar, appear = display.add_task(label, total=total), threading.Timer(delay, display.start)
        appear.start()
        try:
            yield lambda steps: display.advance(bar, steps)
        finally:
            appear.cancel()
            appear.join()
            if display.live.is_started:
                display.stop()
            outermost.release()

    return show
