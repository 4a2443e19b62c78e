"""Threads that change one estimator take turns. Those that only predict never wait."""

import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary

# Not on the estimators themselves, which could then be neither pickled nor copied.
_LOCKS: WeakKeyDictionary[Any, AbstractContextManager[Any]] = WeakKeyDictionary()


def turn(estimator: Any) -> AbstractContextManager[Any]:
    return _LOCKS.setdefault(estimator, threading.RLock())
