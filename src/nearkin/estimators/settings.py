"""Moved to nearkin.plain.settings."""

from typing import Any

from nearkin.plain.settings import Settings


def fit_column_metric(metric: Any, params: Any, encoder: Any, rows: Any) -> Any:
    return Settings(metric, params).metric_for(encoder, rows)
