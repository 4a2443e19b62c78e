"""The old place of these names."""

from nearkin.table.kinds.registry import Kind, asked_kinds

__all__ = ["Kind", "asked_kinds"]
