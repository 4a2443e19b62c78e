"""The error and the warning for things that a user can put right, and helpers that raise them."""

import sys
import warnings
from importlib import import_module
from numbers import Integral
from types import FrameType, ModuleType
from typing import Any

# The packages that can stand between a user's line and a warning, as in a Pipeline.
_CALLED_THROUGH = ("nearkin", "sklearn", "joblib", "contextlib", "functools")


class InputError(ValueError):
    """Bad data or a bad setting. The message names the cause and, where there is one, the fix.

    `remedy` names the setting that would fix it, such as "encoding". The command line adds its own
    sentence for each such key, so that no message names a flag.
    """

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


class NearkinWarning(UserWarning):
    """Something that nearkin assumed or left out. `remedy` is as in `InputError`."""

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


def warn(message: str, remedy: str | None = None) -> None:
    """Issue a `NearkinWarning` that points at the user's own line, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and _package(frame) in _CALLED_THROUGH:
        frame, level = frame.f_back, level + 1
    warnings.warn(NearkinWarning(message, remedy), stacklevel=level)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def check_count(value: Any, setting: str = "n_neighbors") -> int:
    """`value`, if it is a whole number from 1 up."""
    if (type(value) is not int and not isinstance(value, Integral)) or value < 1:
        raise InputError(f"{setting} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with nearkin's {extra!r} extra. "
            f'In a clone of nearkin, run: pip install ".[{extra}]"'
        ) from error
