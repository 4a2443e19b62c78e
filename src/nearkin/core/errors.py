"""The errors that are the user's to fix."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad data or a bad setting. The message names the cause and, where there is one, the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which comes with nearkin's {extra!r} extra. "
            f'In a clone of nearkin, run: pip install ".[{extra}]"'
        ) from error
