"""Predict from the most similar rows of a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `nearkin --help` needs neither Numba nor scikit-learn.
_HOMES = {
    "AutoClassifier": "auto",
    "AutoRegressor": "auto",
    "InputError": "core.errors",
    "KNNImputer": "estimators.imputer",
    "KNeighborsClassifier": "estimators.classifiers",
    "KNeighborsRegressor": "estimators.regressors",
    "KNeighborsTransformer": "estimators.unsupervised",
    "NearestNeighbors": "estimators.unsupervised",
    "NeighborsSearchCV": "tuning.search_cv",
    "RadiusNeighborsClassifier": "estimators.classifiers",
    "RadiusNeighborsRegressor": "estimators.regressors",
    "audit": "insight.audit.auditing",
    "load": "storage",
    "pairwise_distances": "estimators.pairwise",
    "read_table": "io.read",
    "save": "storage",
}
_SUBPACKAGES = ("distributed", "plots")

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "InputError",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "NeighborsSearchCV",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "audit",
    "load",
    "pairwise_distances",
    "read_table",
    "save",
]

if TYPE_CHECKING:
    from nearkin.auto import AutoClassifier, AutoRegressor
    from nearkin.core.errors import InputError
    from nearkin.estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
    from nearkin.estimators.imputer import KNNImputer
    from nearkin.estimators.pairwise import pairwise_distances
    from nearkin.estimators.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
    from nearkin.estimators.unsupervised import KNeighborsTransformer, NearestNeighbors
    from nearkin.insight.audit.auditing import audit
    from nearkin.io.read import read_table
    from nearkin.storage import load, save
    from nearkin.tuning.search_cv import NeighborsSearchCV


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
