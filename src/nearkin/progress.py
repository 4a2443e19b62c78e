"""Long work reports its progress here; whoever is listening decides how to show it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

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
