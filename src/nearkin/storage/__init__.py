"""The model file: JSON and plain arrays in a zip archive. Loading one runs no code."""

from nearkin.storage.migrations import FORMAT_VERSION
from nearkin.storage.models import load, save

__all__ = ["FORMAT_VERSION", "load", "save"]
