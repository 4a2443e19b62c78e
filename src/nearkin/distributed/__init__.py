"""Estimators whose training rows stay spread over the workers of a Dask cluster."""

from nearkin.core.errors import import_extra

import_extra("dask.array", "distributed")

from nearkin.distributed.estimators import (  # noqa: E402
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
)

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
