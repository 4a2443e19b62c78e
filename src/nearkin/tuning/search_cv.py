"""`GridSearchCV`'s interface and results, from one search per fold and metric."""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import get_tags, indexable

from nearkin.core import progress
from nearkin.core.errors import InputError
from nearkin.core.threads import thread_count
from nearkin.estimators.lazy import computed
from nearkin.tuning.folds import Data, Runner, Splits
from nearkin.tuning.grid import Branch, Fit, plan, steps_of
from nearkin.tuning.leave_out import score_by_leaving_out
from nearkin.tuning.results import Scoreboard
from nearkin.tuning.scorers import SINGLE, Scorers

_QUIET_SECONDS = 2.0


class NeighborsSearchCV(GridSearchCV):
    """Find the best settings in a grid, scoring every k and weighting from one search.

    The arguments, attributes and scores are those of scikit-learn's `GridSearchCV`.

    Parameters
    ----------
    estimator : nearkin classifier or regressor, alone or last in a Pipeline
        The steps before it are fitted once per fold and per setting of their own parameters.
    param_grid : dict or list of dicts
        The values to try for each parameter. Settings that mean the same are computed once.
    scoring : str, callable, list or dict, optional
        Accuracy or R² by default. The commonest scores are computed for all settings at once
        when given by name. Any other scorer is called once per setting, on the same search.
    n_jobs : int, optional
        How many threads search. By default, the estimator's own `n_jobs` decides.
    refit : bool, str or callable, default=True
        Whether to fit the best setting on all the rows. With several scores, the name of the one
        that decides; or a function from `cv_results_` to the position of the best setting.
    cv : int, splitter or iterable of (train, test), optional
        Five folds by default. `LeaveOneOut` and `LeaveOneGroupOut` cost a bare estimator one
        search in all.
    verbose : int, default=0
        A progress bar appears in a terminal after two seconds; above 0, at once.
    pre_dispatch
        Accepted for scikit-learn's sake. It has no effect.
    error_score : float or "raise", default=nan
        The score of a setting that fails on a fold.
    return_train_score : bool, default=False
        Whether to score each fold's training rows too.

    Attributes
    ----------
    cv_results_ : dict of arrays
        A row per setting, in the grid's order. Shared work divides its time among its settings.
    best_params_, best_score_, best_index_, best_estimator_
        The best setting, its mean score, its row in `cv_results_`, and its refitted estimator.
    scorer_, multimetric_, n_splits_, refit_time_
        As in `GridSearchCV`.

    Examples
    --------
    >>> from nearkin import KNeighborsRegressor
    >>> X = np.arange(40.0)[:, None]
    >>> search = NeighborsSearchCV(KNeighborsRegressor(), {"n_neighbors": range(1, 20)})
    >>> search.fit(X, X[:, 0]).best_params_
    {'n_neighbors': 1}
    """

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """Score every setting on every fold, and refit the best.

        Parameters
        ----------
        X, y
            The rows and their targets, as the estimator takes them.
        groups : array of shape (rows,), optional
            Each row's group, for a splitter that keeps groups together.
        **params
            For the estimator's `fit`, as `step__name` in a Pipeline. `sample_weight` also weighs
            the scores. With metadata routing on, `GridSearchCV` routes them, at its own speed.
        """
        X, y, groups, *values = computed(X, y, groups, *params.values())
        params = dict(zip(params, values, strict=True))
        if params and get_config()["enable_metadata_routing"]:
            return super().fit(X, y, **params, **({} if groups is None else {"groups": groups}))
        self._check_arguments(y, params)
        scorers = Scorers(self.estimator, self.scoring)
        if scorers.several:
            self._check_refit(scorers.by_name)
        settings = list(ParameterGrid(self.param_grid))
        root = plan(self.estimator, settings)
        X, y, groups = indexable(X, y, groups)
        data = Data(X, y, params)
        splits = Splits(
            check_cv(self.cv, y, classifier=is_classifier(self.estimator)), data, groups
        )
        sides = ("test", "train") if self.return_train_score else ("test",)
        board = Scoreboard(len(settings), len(splits), sides, self.error_score)
        self._run(root, data, splits, scorers, board)

        names = list(scorers.by_name) if scorers.several else board.names()
        several = scorers.several or bool(set(names) - {SINGLE})
        if several:
            self._check_refit(names)
        deciding = self.refit if several else SINGLE
        board.check([deciding] if deciding in names else names)
        self.cv_results_ = board.results(settings, names)
        self.multimetric_, self.n_splits_ = several, len(splits)
        self.scorer_ = scorers.by_name if scorers.several else scorers.by_name[SINGLE]
        if self.refit or not several:
            self._choose(deciding)
        if self.refit:
            self._refit_best(data)
        return self

    def _check_arguments(self, y: Any, params: Collection[str]) -> None:
        thread_count(self.n_jobs)
        if y is None:
            raise InputError("NeighborsSearchCV requires y to be passed, but the target y is None.")
        if not self.param_grid and not isinstance(self.param_grid, dict):
            raise InputError("param_grid holds no grid. Give a dict of lists, or a list of those.")
        steps = [name for name, _ in steps_of(self.estimator)]
        for name in params if steps != [None] else ():
            if name.partition("__")[0] not in steps:
                raise InputError(
                    f"{name} names no step of the Pipeline. For the estimator, pass "
                    f"{steps[-1]}__{name.rpartition('__')[2]}."
                )

    def _check_refit(self, names: Collection[str]) -> None:
        if self.refit is not False and not callable(self.refit) and self.refit not in names:
            raise InputError(
                f"With several scores, refit must say which decides: one of {list(names)}, a "
                f"function of cv_results_, or False. It is {self.refit!r}."
            )

    def _run(
        self, root: Branch, data: Data, splits: Splits, scorers: Scorers, board: Scoreboard
    ) -> None:
        fits = list(root.all_fits())
        _refuse_large_k(fits, splits)
        pairwise = {get_tags(fit.whole).input_tags.pairwise for fit in fits}
        if len(pairwise) > 1:
            raise InputError('A grid cannot mix metric="precomputed" with metrics that need rows.')
        bars = progress.bars(0 if self.verbose else _QUIET_SECONDS)
        total = int(splits.test_sizes.sum()) * len(fits)
        with (
            nullcontext() if progress.has_listener() else progress.listening(bars),
            progress.task("Scoring the settings", total) as advance,
        ):
            runner = Runner(data, splits, pairwise.pop(), scorers, board, self.n_jobs, advance)
            if splits.fold_of is not None and not self.return_train_score:
                root = _after_leaving_out(runner, root, splits.fold_of)
            for fold in range(len(splits) if root.fits or root.branches else 0):
                runner.run(root, fold)

    def _choose(self, name: str) -> None:
        results = self.cv_results_
        if callable(self.refit):
            best = self.refit(results)
            if not isinstance(best, int | np.integer) or not 0 <= best < len(results["params"]):
                raise InputError(f"refit must return a position in cv_results_, not {best!r}.")
        else:
            best = results[f"rank_test_{name}"].argmin()
            self.best_score_ = results[f"mean_test_{name}"][best]
        self.best_index_, self.best_params_ = best, results["params"][best]

    def _refit_best(self, data: Data) -> None:
        start = perf_counter()
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        self.best_estimator_ = best.fit(data.X, data.y, **data.params)
        self.refit_time_ = perf_counter() - start
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _refuse_large_k(fits: list[Fit], splits: Splits) -> None:
    most = max((int(fit.ks[-1]) for fit in fits if fit.sweeps_k), default=0)
    fold = splits.train_sizes.argmin()
    if most > splits.train_sizes[fold]:
        raise InputError(
            f"n_neighbors goes up to {most}, but fold {fold} has only {splits.train_sizes[fold]} "
            "training rows. Lower the largest n_neighbors, or use more folds."
        )


def _after_leaving_out(runner: Runner, root: Branch, fold_of: np.ndarray) -> Branch:
    """Score the fits that no step comes before, and return the rest of the plan."""
    rest = Branch(branches=root.branches)
    for key, fit in root.fits.items():
        refitted = np.ones(len(runner.splits), bool)
        if fit.sweeps_k:
            with suppress(fit.refusals):  # refitting shows which settings and folds are at fault
                refitted = score_by_leaving_out(runner, fit, fold_of)
        if refitted.all():
            rest.fits[key] = fit
        else:
            for fold in np.flatnonzero(refitted).tolist():
                runner.run(Branch(fits={key: fit}), fold)
    return rest
