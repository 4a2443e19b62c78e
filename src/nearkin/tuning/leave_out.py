"""Leave-one-out and leave-one-group-out from one fit and one search.

A query skips the rows of its own fold by their numbers. That equals refitting without them unless
the fit estimated something that they change; such folds are handed back, to be refitted.
"""

from collections.abc import Iterator

import numpy as np

from nearkin.plain.model import PlainModel
from nearkin.search import Index, LeaveOut, Neighborhoods
from nearkin.tuning.folds import Runner
from nearkin.tuning.grid import Fit
from nearkin.tuning.scorers import truth_for
from nearkin.tuning.sweep import sweep
from nearkin.vote.tally import ClassVote, Vote


def score_by_leaving_out(runner: Runner, fit: Fit, fold_of: np.ndarray) -> np.ndarray:
    """Enter the scores of the folds that one search can serve. Returns a mask of the others."""
    n_folds, k = len(runner.splits), int(fit.ks[-1])
    with runner.board.timing("fit", fit.settings, None):
        estimator = runner.fitted(fit, runner.data.X, runner.data)
    model, names = estimator.model_, runner.scorers.swept(estimator)
    if len(names) < len(runner.scorers.by_name):
        return np.ones(n_folds, bool)
    row_folds = fold_of if model.kept is None else fold_of[model.kept]
    unserved = _changing_metric(model.index, row_folds, n_folds)
    unserved |= len(row_folds) - np.bincount(row_folds, minlength=n_folds) < k

    def batches(rows: np.ndarray) -> Iterator[Neighborhoods]:
        queries = model.searchable(model.training.rows[rows])
        for found in model.index.neighborhoods(queries, k, LeaveOut(row_folds, fold_of[rows])):
            # A query with no neighbour gets the prior, of which its own fold is still a part.
            unserved[fold_of[rows[found.queries]][np.diff(found.offsets) == 0]] = True
            yield found

    with runner.board.timing("score", fit.settings, None):
        truth, weights = truth_for(estimator, runner.data.y), model.training.sample_weight
        served = np.zeros(n_folds, bool)
        for vote, alike in _votes(model, n_folds):
            if not len(rows := np.flatnonzero(alike & ~unserved[fold_of])):
                continue
            folds, places = np.unique(fold_of[rows], return_inverse=True)
            tables = sweep(
                runner.counting(batches(rows)),
                vote,
                truth[rows],
                fit.ks,
                fit.weightings,
                list(names.values()),
                folds=places,
                query_weights=None if weights is None else weights[rows],
            )
            for name, score in names.items():
                cells = np.ix_(np.array(fit.settings), folds)
                runner.board.table("test", name)[cells] = tables[score][:, *fit.cells].T
            served[folds] = True
    return unserved | ~served


def _votes(model: PlainModel, n_folds: int) -> Iterator[tuple[Vote, np.ndarray]]:
    """The votes that refitting would give, each with a mask of the rows whose folds it serves."""
    training = model.training
    if model.settings.class_weight not in ("balanced", ["balanced"]):
        yield model.votes[0], np.ones(len(training), bool)
    elif n_folds == len(training) and training.sample_weight is None:
        # Balanced weights depend only on the class of the row that is left out.
        codes, (counts,) = training.targets.codes[:, 0], training.targets.masses(None)
        for code in range(len(counts)):
            others = counts - (np.arange(len(counts)) == code)
            weights = training.targets.factors("balanced", [others])
            yield ClassVote(codes, len(counts), weights, model.index.n_jobs), codes == code


def _changing_metric(index: Index, row_folds: np.ndarray, n_folds: int) -> np.ndarray:
    """A mask of the folds without whose rows the metric would measure differently."""
    metric, changing = index.metric, np.zeros(n_folds, bool)
    if metric.name != "gower":
        changing[row_folds] = bool(metric.learned)
        return changing
    for column, kind in zip(index.rows.T, metric.params["columns"], strict=True):
        known = ~np.isnan(column)
        if "typical" in metric.learned and not known.all():  # only a gap uses it
            changing[row_folds[known]] = True
        if "ranges" in metric.learned and kind != "mismatch" and known.any():
            for extreme in (np.nanmin(column), np.nanmax(column)):
                holders = row_folds[column == extreme]
                changing[holders[0]] |= (holders == holders[0]).all()
    return changing
