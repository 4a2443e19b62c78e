"""Predict from the most similar rows of a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0.dev0"

# Names load on first use, so that `nearkin --help` needs neither Numba nor scikit-learn.
_HOMES = {
    "AutoClassifier": "auto",
    "AutoImputer": "imputation",
    "AutoNeighbors": "similar",
    "AutoRegressor": "auto",
    "InputError": "core.errors",
    "KNNImputer": "estimators.imputer",
    "KNeighborsClassifier": "estimators.classifiers",
    "KNeighborsRegressor": "estimators.regressors",
    "KNeighborsTransformer": "estimators.unsupervised",
    "LocalOutlierFactor": "estimators.outliers",
    "NearestNeighbors": "estimators.unsupervised",
    "NearkinWarning": "core.errors",
    "NeighborsSearchCV": "tuning.search_cv",
    "RadiusNeighborsClassifier": "estimators.classifiers",
    "RadiusNeighborsRegressor": "estimators.regressors",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "audit": "insight.audit.auditing",
    "kneighbors_graph": "estimators.unsupervised",
    "load": "storage",
    "pairwise_distances": "estimators.pairwise",
    "radius_neighbors_graph": "estimators.unsupervised",
    "read_table": "io.read",
    "save": "storage",
}
_SUBPACKAGES = ("distributed", "plots")

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from nearkin.auto import AutoClassifier as AutoClassifier
    from nearkin.auto import AutoRegressor as AutoRegressor
    from nearkin.core.errors import InputError as InputError
    from nearkin.core.errors import NearkinWarning as NearkinWarning
    from nearkin.estimators.classifiers import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.estimators.classifiers import (
        RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    )
    from nearkin.estimators.imputer import KNNImputer as KNNImputer
    from nearkin.estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
    from nearkin.estimators.pairwise import pairwise_distances as pairwise_distances
    from nearkin.estimators.regressors import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.estimators.regressors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.estimators.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.estimators.unsupervised import (
        RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    )
    from nearkin.estimators.unsupervised import kneighbors_graph as kneighbors_graph
    from nearkin.estimators.unsupervised import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.imputation import AutoImputer as AutoImputer
    from nearkin.insight.audit.auditing import audit as audit
    from nearkin.io.read import read_table as read_table
    from nearkin.similar import AutoNeighbors as AutoNeighbors
    from nearkin.storage import load as load
    from nearkin.storage import save as save
    from nearkin.tuning.search_cv import NeighborsSearchCV as NeighborsSearchCV
else:
    __all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBPACKAGES, "__version__"]
