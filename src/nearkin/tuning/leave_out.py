"""Leave-one-out and leave-one-group-out from one fit and one search.

A query skips the rows of its own fold by their numbers. That equals refitting without them unless
the fit estimated something that they change; such folds are handed back, to be refitted.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.tuning.folds import Runner
from nearkin.tuning.grid import Fit
from nearkin.tuning.scorers import truth_for
from nearkin.tuning.sweep import sweep
from nearkin.vote.tally import ClassVote, Vote


def score_by_leaving_out(runner: Runner, fit: Fit, fold_of: np.ndarray) -> np.ndarray:
    """Enter the scores of the folds that one search can serve. Returns a mask of the others."""
    n_folds, unserved = len(runner.splits), np.ones(len(runner.splits), bool)
    with runner.board.timing("fit", fit.settings, None):
        model = runner.fitted(fit, runner.data.X, runner.data)
    if len(runner.scorers.swept(model)) < len(runner.scorers.by_name):
        return unserved
    row_folds = fold_of if model._kept is None else fold_of[model._kept]
    stale = _changing_metric(model._index, row_folds, n_folds)
    stale |= len(row_folds) - np.bincount(row_folds, minlength=n_folds) < fit.ks[-1]
    with runner.board.timing("score", fit.settings, None):
        truth = truth_for(model, runner.data.y)
        for vote, alike in _votes(model, n_folds):
            rows = np.flatnonzero(alike & ~stale[fold_of])
            if len(rows):
                leave_out = LeaveOut(row_folds, fold_of[rows])
                unserved[_score_rows(runner, fit, model, vote, rows, truth[rows], leave_out)] = (
                    False
                )
    return unserved


def _score_rows(
    runner: Runner,
    fit: Fit,
    model: Any,
    vote: Vote,
    rows: np.ndarray,
    truth: np.ndarray,
    leave_out: LeaveOut,
) -> np.ndarray:
    """Enter the scores of the folds that these rows make up, and return those folds."""
    folds, places = np.unique(leave_out.query_groups, return_inverse=True)
    names, weights = runner.scorers.swept(model), runner.data.params.get("sample_weight")
    served = np.ones(len(folds), bool)

    def batches() -> Iterator[Neighborhoods]:
        queries = model._queries(None).rows[rows]
        for found in model._index.neighborhoods(queries, int(fit.ks[-1]), leave_out):
            # A query with no neighbour gets the prior, of which its own fold is still a part.
            served[places[found.queries][np.diff(found.offsets) == 0]] = False
            yield found

    tables = sweep(
        runner.counting(batches()),
        vote,
        truth,
        fit.ks,
        fit.weightings,
        list(names.values()),
        folds=places,
        query_weights=None if weights is None else np.asarray(weights)[rows],
    )
    for name, score in names.items():
        table, by_setting = runner.board.table("test", name), tables[score][:, *fit.cells]
        table[np.ix_(np.array(fit.settings), folds)] = by_setting.T
    return folds[served]


def _votes(model: Any, n_folds: int) -> Iterator[tuple[Any, np.ndarray]]:
    """The votes that refitting would give, each with a mask of the rows whose folds it serves."""
    training, rule = model._batches[0], getattr(model, "class_weight", None)
    if rule not in ("balanced", ["balanced"]):
        yield model._votes[0], np.ones(len(training), bool)
    elif n_folds == len(training) and training.sample_weight is None:
        # Balanced weights depend only on the class of the row that is left out.
        labels = training.targets
        codes, n_classes = labels.codes[:, 0], len(labels.classes[0])
        for code, row in enumerate(np.unique(codes, return_index=True)[1]):
            others = np.arange(len(codes)) != row
            by_class = np.zeros(n_classes)
            by_class[codes[others]] = labels.weights(rule, others.astype(float))[others]
            yield ClassVote(codes, n_classes, by_class[codes], model.n_jobs), codes == code


def _changing_metric(index: Index, row_folds: np.ndarray, n_folds: int) -> np.ndarray:
    """A mask of the folds without whose rows the metric would measure differently."""
    metric, changing = index.metric, np.zeros(n_folds, bool)
    if metric.name != "gower":
        changing[row_folds] = bool(metric.learned)
        return changing
    for column, kind in zip(index.rows.T, metric.params["columns"], strict=True):
        known = ~np.isnan(column)
        if "typical" in metric.learned and not known.all():  # it is charged only for a gap
            changing[row_folds[known]] = True
        if "ranges" in metric.learned and kind != "mismatch" and known.any():
            for extreme in (np.nanmin(column), np.nanmax(column)):
                holders = row_folds[column == extreme]
                changing[holders[0]] |= (holders == holders[0]).all()
    return changing
