"""One self-contained page about a fitted model."""

from nearkin.report.page import render_report, write_report

__all__ = ["render_report", "write_report"]
