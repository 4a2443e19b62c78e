"""The folds of a grid search, and the work on each: fit every step once, search once, and score."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut
from sklearn.utils import _safe_indexing

from nearkin.core.errors import InputError
from nearkin.core.progress import Advance
from nearkin.core.threads import run_all
from nearkin.plain.queries import Queries
from nearkin.search import Neighborhoods
from nearkin.tuning.grid import Branch, Fit
from nearkin.tuning.results import Scoreboard
from nearkin.tuning.scorers import Scorers, remembering, truth_for
from nearkin.tuning.sweep import sweep

_BRIEF_PAIRS = 4_000_000  # of training and test rows; a smaller search gains little from threads


@dataclass(frozen=True)
class Data:
    """The arguments of `fit`, or a subset of their rows."""

    X: Any
    y: Any
    params: Mapping[str, Any]

    def take(self, rows: np.ndarray, columns: np.ndarray | None = None) -> "Data":
        """These rows; of precomputed distances, only those to the training rows in `columns`."""
        X, count = _safe_indexing(self.X, rows), np.shape(self.y)[0]
        params = {
            name: _safe_indexing(value, rows) if np.shape(value)[:1] == (count,) else value
            for name, value in self.params.items()
        }
        X = X if columns is None else _safe_indexing(X, columns, axis=1)
        return Data(X, _safe_indexing(self.y, rows), params)

    def params_of(self, step: str | None) -> dict[str, Any]:
        """The fit parameters that are addressed to a pipeline's step; to a bare estimator, all."""
        prefix = "" if step is None else f"{step}__"
        named = self.params.items()
        return {key.removeprefix(prefix): value for key, value in named if key.startswith(prefix)}


class Splits:
    """Each fold's training and test rows.

    Where one row or one group is left out at a time, `fold_of` has each row's fold, and the folds
    are never listed, which would take memory in the square of the rows.
    """

    def __init__(self, splitter: Any, data: Data, groups: Any) -> None:
        count = np.shape(data.y)[0]
        self.fold_of: np.ndarray | None = None
        if type(splitter) in (LeaveOneOut, LeaveOneGroupOut):
            next(splitter.split(data.X, data.y, groups))  # only to check the arguments
            labels = np.arange(count) if type(splitter) is LeaveOneOut else np.ravel(groups)
            self.fold_of = np.unique(labels, return_inverse=True)[1]
            self.test_sizes = np.bincount(self.fold_of)
            self.train_sizes = count - self.test_sizes
            return
        rows = np.arange(count)  # indexing it turns masks and lists into row numbers
        pairs = splitter.split(data.X, data.y, groups)
        self._listed = [(rows[train], rows[test]) for train, test in pairs]
        if not self._listed:
            raise InputError("cv gave no folds. A generator of folds can be used only once.")
        self.train_sizes, self.test_sizes = np.array([[*map(len, pair)] for pair in self._listed]).T

    def __len__(self) -> int:
        return len(self.test_sizes)

    def __getitem__(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        if self.fold_of is None:
            return self._listed[fold]
        return np.flatnonzero(self.fold_of != fold), np.flatnonzero(self.fold_of == fold)


@dataclass(frozen=True)
class _Stage:
    """A fold's rows, part of the way down a pipeline."""

    fold: int
    given: dict[str, Data]  # the "train" and "test" rows as they came
    fit_on: Any  # the training rows from `fit_transform`, which need not equal `transform`
    score_on: dict[str, Any]  # the rows of each side that is scored, from `transform`
    fitted: dict[str | None, Any]  # the steps so far


@dataclass(frozen=True)
class Runner:
    """Runs the tree of work from `grid` on a fold. Progress counts test rows, once for each fit."""

    data: Data
    splits: Splits
    pairwise: bool
    scorers: Scorers
    board: Scoreboard
    n_jobs: int | None
    advance: Advance

    def run(self, root: Branch, fold: int) -> None:
        """Enter the scores of every setting under `root` for one fold."""
        train, test = self.splits[fold]
        columns = train if self.pairwise else None
        given = {"train": self.data.take(train, columns), "test": self.data.take(test, columns)}
        score_on = {side: given[side].X for side in self.board.sides}
        self._descend(root, _Stage(fold, given, given["train"].X, score_on, {}))

    def fitted(self, fit: Fit, X: Any, data: Data) -> Any:
        """A fresh copy of the final estimator, fitted."""
        # The plain estimators never write into their parameters, and clone is as slow as fit.
        model = copy(fit.estimator) if fit.vote_parameters else clone(fit.estimator)
        if self.n_jobs is not None:
            model.n_jobs = self.n_jobs
        vars(model).update(fit.distinct_votes[0][0])
        return model.fit(X, data.y, **data.params_of(fit.name))

    def _descend(self, branch: Branch, stage: _Stage) -> None:
        def score(fit: Fit) -> None:
            with self.board.catching(fit.settings):
                self._score(fit, stage)

        fits = list(branch.fits.values())
        run_all(score, fits, self._side_by_side(fits, stage.fold))
        for child in branch.branches.values():
            with self.board.catching([min(fit.settings) for fit in child.all_fits()]):
                self._descend(child, self._through(child, stage))

    def _side_by_side(self, fits: list[Fit], fold: int) -> int | None:
        """The `n_jobs` for running fits at once, where each is too brief to share among threads.

        Otherwise the search itself is threaded, and hears Ctrl-C between its chunks.
        """
        pairs = self.splits.train_sizes[fold] * self.splits.test_sizes[fold]
        compiled = all(fit.sweeps_k and isinstance(fit.estimator.metric, str) for fit in fits)
        if not (fits and compiled and self.scorers.all_named and pairs <= _BRIEF_PAIRS):
            return 1
        return self.n_jobs or fits[0].estimator.n_jobs

    def _through(self, branch: Branch, stage: _Stage) -> _Stage:
        settings = [setting for fit in branch.all_fits() for setting in fit.settings]
        train, step = stage.given["train"], clone(branch.step)
        params = train.params_of(branch.name)
        # A step may write into its input, which its sibling branches have yet to read.
        rows = _own(stage.fit_on)
        with self.board.timing("fit", settings, stage.fold):
            if hasattr(step, "fit_transform"):
                rows = step.fit_transform(rows, train.y, **params)
            else:
                rows = step.fit(rows, train.y, **params).transform(rows)
        with self.board.timing("score", settings, stage.fold):
            score_on = {side: step.transform(_own(X)) for side, X in stage.score_on.items()}
        fitted = {**stage.fitted, branch.name: step}
        return replace(stage, fit_on=rows, score_on=score_on, fitted=fitted)

    def _score(self, fit: Fit, stage: _Stage) -> None:
        with self.board.timing("fit", fit.settings, stage.fold):
            model = self.fitted(fit, stage.fit_on, stage.given["train"])
        swept = self.scorers.swept(model) if fit.sweeps_k else {}
        if fit.vote_parameters and len(swept) < len(self.scorers.by_name):
            model.model_ = remembering(model.model_, int(fit.ks[-1]) if fit.sweeps_k else 0)
        with self.board.timing("score", fit.settings, stage.fold):
            for side in stage.score_on:
                left = dict(self.scorers.by_name)
                if swept:
                    with suppress(fit.refusals):  # scoring each setting shows which are at fault
                        self._sweep(fit, model, stage, side, swept)
                        left = {name: each for name, each in left.items() if name not in swept}
                if left:
                    self._score_each(fit, model, stage, side, list(left), counted=bool(swept))

    def _sweep(self, fit: Fit, model: Any, stage: _Stage, side: str, names: dict[str, str]) -> None:
        given, most = stage.given[side], int(fit.ks[-1])
        batches = Queries.of(model.model_, stage.score_on[side]).neighborhoods(most)
        tables = sweep(
            self.counting(batches) if side == "test" else batches,
            model.model_.votes[0],
            truth_for(model, given.y),
            fit.ks,
            fit.weightings,
            list(names.values()),
            query_weights=given.params.get("sample_weight"),
        )
        for name, score in names.items():
            self.board.table(side, name)[fit.settings, stage.fold] = tables[score][fit.cells]

    def _score_each(
        self, fit: Fit, model: Any, stage: _Stage, side: str, names: list[str], counted: bool
    ) -> None:
        given, whole = stage.given[side], model
        if fit.name is not None:
            whole, steps = copy(fit.whole), {**stage.fitted, fit.name: model}
            whole.steps = [(name, steps.get(name, step)) for name, step in whole.steps]
        weights = given.params.get("sample_weight")
        share = 0 if counted or side == "train" else int(self.splits.test_sizes[stage.fold])
        steps_done = np.diff(np.linspace(0, share, len(fit.distinct_votes) + 1).astype(int))
        for (parameters, settings), done in zip(fit.distinct_votes, steps_done, strict=True):
            vars(model).update(parameters)
            for name in names:
                raw = self.scorers.needs_pipeline(name)
                scored, X = (whole, _own(given.X)) if raw else (model, stage.score_on[side])
                with self.board.catching(settings):
                    for key, score in self.scorers.call(name, scored, X, given.y, weights).items():
                        self.board.table(side, key)[settings, stage.fold] = score
            self.advance(int(done))

    def counting(self, batches: Iterator[Neighborhoods]) -> Iterator[Neighborhoods]:
        """The same batches, reported as progress."""
        for found in batches:
            yield found
            self.advance(len(found.offsets) - 1)


def _own(X: Any) -> Any:
    return X.copy() if hasattr(X, "copy") else X
