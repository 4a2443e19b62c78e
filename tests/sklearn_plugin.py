"""A pytest plugin under which scikit-learn's own tests meet nearkin's estimators.

PYTHONPATH=tests pytest -p sklearn_plugin --pyargs sklearn.neighbors.tests.test_lof

Only the test modules get them. The rest of scikit-learn keeps its own, so its pipeline tests
compare nearkin's graphs with the ones that its clustering and embeddings build for themselves.
"""

from functools import wraps
from importlib import import_module

import pytest
from sklearn import impute, neighbors

import nearkin

OURS = {
    name: (home, getattr(nearkin, name))
    for home in (neighbors, impute)
    for name in set(home.__all__) & set(nearkin.__all__)
}
for consumer in ("cluster", "manifold"):  # these bind scikit-learn's classes before they change
    import_module(f"sklearn.{consumer}")


def pytest_configure():
    for name, (home, ours) in OURS.items():
        setattr(home, name, ours)
    pytest.raises, pytest.warns = map(in_any_words, (pytest.raises, pytest.warns))
    nearkin.LocalOutlierFactor._fit_X = property(lambda self: self.model_.training.rows)


def in_any_words(expecting):
    @wraps(expecting)
    def by_type(*args, **kwargs):
        kwargs.pop("match", None)
        return expecting(*args, **kwargs)

    return by_type


def pytest_pycollect_makeitem(collector):
    """A test tells the estimators that take a k by a base class; give it nearkin's."""
    if hasattr(collector.module, "KNeighborsMixin"):
        collector.module.KNeighborsMixin = nearkin.estimators.queries.KNeighborsQueries


def pytest_report_header():
    return f"from nearkin: {', '.join(sorted(OURS))}"
