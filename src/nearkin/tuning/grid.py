"""Group the settings of a grid so that they share as much work as they can.

The plan is a tree. Each branch is one setting of a pipeline step, fitted once per fold. Each leaf
is one fit of the final estimator, whose single search serves all its values of k and weights.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from nearkin.core.errors import InputError, check_count
from nearkin.estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin.estimators.parameters import settings_of
from nearkin.estimators.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin.plain.settings import TREES, identity
from nearkin.search import fit_metric
from nearkin.vote.tally import check_weights

# The parameters that are read only when a vote is taken. A subclass may read them in `fit`, so it
# is not listed, and is refitted for every setting.
_VOTE_PARAMETERS: dict[type, tuple[str, ...]] = {
    KNeighborsClassifier: ("n_neighbors", "weights"),
    KNeighborsRegressor: ("n_neighbors", "weights"),
    RadiusNeighborsClassifier: ("weights",),
    RadiusNeighborsRegressor: ("weights",),
}


@dataclass
class Fit:
    """One fit of the final estimator, and the settings that only need another vote on it."""

    whole: Any  # the estimator as it was given, pipeline and all, with these parameters
    settings: list[int] = field(default_factory=list)  # positions in the grid
    votes: list[tuple[Any, ...]] = field(default_factory=list)  # each one's `vote_parameters`

    @property
    def name(self) -> str | None:
        return steps_of(self.whole)[-1][0]

    @property
    def estimator(self) -> Any:
        return steps_of(self.whole)[-1][1]

    @property
    def vote_parameters(self) -> tuple[str, ...]:
        return _VOTE_PARAMETERS.get(type(self.estimator), ())

    @property
    def sweeps_k(self) -> bool:
        return "n_neighbors" in self.vote_parameters

    @property
    def refusals(self) -> type[Exception]:
        """The errors that bad settings or rows can cause in a sweep: any, with user code."""
        own = any(map(callable, [self.estimator.metric, *self.weightings]))
        return Exception if own else InputError

    @cached_property
    def distinct_votes(self) -> list[tuple[dict[str, Any], list[int]]]:
        """The parameters of each different vote, and the settings that ask for it."""
        found: dict[Hashable, tuple[dict[str, Any], list[int]]] = {}
        for setting, vote in zip(self.settings, self.votes, strict=True):
            parameters = dict(zip(self.vote_parameters, vote, strict=True))
            found.setdefault(identity(vote), (parameters, []))[1].append(setting)
        return list(found.values())

    @cached_property
    def ks(self) -> np.ndarray:
        return np.unique([k for k, _ in self.votes])

    @cached_property
    def weightings(self) -> list[Any]:
        return list({identity(weights): weights for _, weights in self.votes}.values())

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each setting's position among the `weightings` and among the `ks`."""
        places = {identity(weights): place for place, weights in enumerate(self.weightings)}
        rows = np.array([places[identity(weights)] for _, weights in self.votes])
        return rows, np.searchsorted(self.ks, [k for k, _ in self.votes])


@dataclass
class Branch:
    """A step before the estimator, and all that follows it. The root has no step."""

    name: str | None = None
    step: Any = None
    branches: dict[Hashable, "Branch"] = field(default_factory=dict)
    fits: dict[Hashable, Fit] = field(default_factory=dict)

    def all_fits(self) -> Iterator[Fit]:
        yield from self.fits.values()
        for branch in self.branches.values():
            yield from branch.all_fits()


def steps_of(estimator: Any) -> list[tuple[Any, Any]]:
    """A pipeline's named steps. A bare estimator is one step, named None."""
    return list(estimator.steps) if isinstance(estimator, Pipeline) else [(None, estimator)]


def plan(estimator: Any, settings: Sequence[Mapping[str, Any]]) -> Branch:
    """The tree of work for `settings`. It refuses an invalid k or weighting."""
    root, last = Branch(), steps_of(estimator)[-1]
    prefix = "" if last[0] is None else f"{last[0]}__"
    placed: dict[Hashable, tuple[Fit, Any]] = {}
    for position, setting in enumerate(settings):
        rest = dict(setting)
        names = _VOTE_PARAMETERS.get(type(rest.get(last[0], last[1])), ())
        given = {name: rest.pop(prefix + name) for name in names if prefix + name in rest}
        key = identity(rest)
        if key not in placed:
            whole = clone(estimator).set_params(**clone(rest, safe=False))
            placed[key] = _place(root, whole, rest), steps_of(whole)[-1][1]
        fit, final = placed[key]
        fit.settings.append(position)
        fit.votes.append(tuple(given.get(n, getattr(final, n)) for n in fit.vote_parameters))
    for fit in root.all_fits():
        if fit.sweeps_k:
            for k, weights in fit.votes:
                check_count(k)
                check_weights(weights)
    return root


def _place(root: Branch, whole: Any, setting: Mapping[str, Any]) -> Fit:
    """The fit that means the same as `whole`, which is added to the tree if there is none yet."""
    *before, (last, final) = steps_of(whole)
    ours = any(cls.__module__.startswith("nearkin.") for cls in type(final).__mro__)
    if not (ours and (is_classifier(final) or is_regressor(final))):
        raise InputError(
            "NeighborsSearchCV tunes a nearkin classifier or regressor, alone or last in a "
            f"Pipeline, but got {type(final).__module__}.{type(final).__name__}. Import the "
            "estimator from nearkin, or use GridSearchCV."
        )
    branch = root
    for name, step in before:
        if step is not None and not isinstance(step, str):  # a step can be "passthrough"
            own = {key: value for key, value in setting.items() if _sets(key, name)}
            branch = branch.branches.setdefault((name, identity(own)), Branch(name, step))
    return branch.fits.setdefault((last, _meaning(final)), Fit(whole))


def _sets(parameter: str, step: str) -> bool:
    return parameter.partition("__")[0] in (step, "steps")


def _meaning(estimator: Any) -> tuple[Any, ...]:
    """A key that two estimators share only if they find the same neighbours and targets."""
    parameters = estimator.get_params(deep=False)
    for name in _VOTE_PARAMETERS.get(type(estimator), ()):
        del parameters[name]
    if type(estimator) in _VOTE_PARAMETERS and isinstance(estimator.metric, str):
        with suppress(InputError):  # a bad setting keeps its own key, and fails when it is fitted
            params = settings_of(estimator).params
            metric = fit_metric(estimator.metric, np.eye(2), p=params.pop("p", None))
            any_tree = (metric.power or 0) >= 1 and not params
            if estimator.algorithm in ("brute", *(TREES if any_tree else ())):
                parameters["algorithm"] = "auto"
            parameters |= {"metric": metric.name, "p": metric.power, "metric_params": params}
            parameters |= {"leaf_size": None, "n_jobs": None}
    return type(estimator), identity(parameters)
