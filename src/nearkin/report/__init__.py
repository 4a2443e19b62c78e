"""One self-contained page about a fitted model."""

from nearkin.report.page import write_report

__all__ = ["write_report"]
