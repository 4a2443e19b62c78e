"""The parts of accuracy.py that go by TabArena's measures: its own sets, and the large ones.

`arena` has the 20 sets that took part in development, and `unseen_arena` the 19 that must not.
"""

import time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from nearkin import AutoClassifier, AutoRegressor

from harness import DATA, print_table

UNIT = "CAT (default)"  # the published errors are given as ratios to this method's
FLOOR = 0.6  # so that no one set carries the mean
PATIENCE = 40  # seconds
LANDMARKS = {
    "KNN (tuned + ensemble)": "k-NN, tuned",
    "MNCA_GPU (tuned + ensemble)": "ModernNCA, tuned",
    "CAT (tuned + ensemble)": "CatBoost, tuned",
    "REALMLP_GPU (tuned + ensemble)": "RealMLP, tuned",
    "TABICLV2 (default)": "TabICLv2",
}


class Deadline:
    """Stops CatBoost, which needs over five minutes for MIC. Its times are then lower bounds."""

    def __init__(self):
        self.end = time.perf_counter() + PATIENCE

    def after_iteration(self, _):
        return time.perf_counter() < self.end


def trial(model, task, X, y, is_test, **settings):
    """The error by TabArena's measure for the task, and the seconds to fit."""
    start = time.perf_counter()
    model.fit(X[~is_test], y[~is_test], **settings)
    seconds, X, y = time.perf_counter() - start, X[is_test], y[is_test]
    if task == "regression":
        return root_mean_squared_error(y, model.predict(X)), seconds
    if task == "binary":
        return 1 - roc_auc_score(y == model.classes_[1], model.predict_proba(X)[:, 1]), seconds
    return log_loss(y, model.predict_proba(X), labels=model.classes_), seconds


def catboost_trial(task, X, y, is_test):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(X.select_dtypes(exclude="number"))
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    model = kind(cat_features=text, verbose=0, allow_writing_files=False)
    X = X.assign(**{name: X[name].astype(str).fillna("").astype(object) for name in text})
    return trial(model, task, X, y, is_test, callbacks=[Deadline()])


def mean_error(ratios):
    return np.exp(np.log(np.maximum(ratios, FLOOR)).mean())


def splits(folder):
    """Each set's line of the index, and the arguments of `trial` for it."""
    for entry in pd.read_csv(folder / "index.csv").itertuples():
        X = pd.read_parquet(folder / f"{entry.name}.parquet")
        yield entry, (entry.task, X, X.pop("target"), X.pop("is_test"))


def auto_trial(task, *split):
    return trial(AutoRegressor() if task == "regression" else AutoClassifier(), task, *split)


def large(_):
    def line(entry, split):
        error, seconds = auto_trial(*split)
        return entry.name, f"{error / entry.lightgbm_error:.3f}", f"{seconds:.0f}"

    lines = (line(*each) for each in splits(DATA / "large"))
    print_table(["Set", "Error, over LightGBM's", "Fit s"], lines)


def arena(options):
    compare(DATA / "arena", options)


def unseen_arena(options):
    compare(DATA / "test" / "arena", options)


def compare(folder, options):
    published = pd.read_csv(folder / "published.csv", index_col=0)
    results = {}

    def lines():
        for entry, split in splits(folder):
            name, others = entry.name, published.loc[entry.name]
            error, seconds = auto_trial(*split)
            theirs, their_seconds = catboost_trial(*split) if options.catboost else [np.nan] * 2
            rank, ratios = 1 + (others < error).sum(), np.array([error, theirs]) / others[UNIT]
            results[name] = *ratios, seconds, their_seconds, rank
            yield name, f"{ratios[0]:.3f}", rank, f"{seconds:.1f}", f"{their_seconds:.1f}"

    print_table(["Set", "Error", "Rank", "Fit s", "CatBoost fit s"], lines())
    ours, theirs, seconds, their_seconds, ranks = np.transpose(list(results.values()))
    ratios = published.div(published[UNIT], axis=0)
    marks = {label: mean_error(ratios[method]) for method, label in LANDMARKS.items()}
    print(
        f"\nError {mean_error(ours):.3f} (worst {ours.max():.3f}), mean rank {ranks.mean():.1f} "
        f"of {published.shape[1] + 1}, fitted in {seconds.sum():.0f} s\n"
        f"One default CatBoost: error {mean_error(theirs):.3f}, fitted in "
        f"{their_seconds.sum():.0f} s\n"
        f"Published: {', '.join(f'{label} {error:.3f}' for label, error in marks.items())}"
    )
    runs = {"nearkin": (seconds, ours), "CatBoost, default": (their_seconds, theirs)}
    draw(
        {name: (sum(run[0]), mean_error(run[1])) for name, run in runs.items()}, marks, options.plot
    )


def draw(runs, marks, path):
    """Dots for this run. The published methods ran elsewhere, so they are lines with no time."""
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes, right = figure.subplots(), 1.6 * np.nanmax([seconds for seconds, _ in runs.values()])
    for label, error in marks.items():
        if error < 1.15:  # the rest would crowd into a corner
            axes.axhline(error, color="0.75", linewidth=0.8)
            axes.text(right, error, f"{label} (published) ", ha="right", va="bottom", color="0.4")
    for (label, point), color in zip(runs.items(), ("#0b6fb8", "0.2"), strict=True):
        axes.scatter(*point, s=60, color=color, zorder=3)
        axes.annotate(label, point, (-8, 0), textcoords="offset points", ha="right", va="center")
    axes.set(
        xlim=(0, right), xlabel="Seconds to fit all the sets", title="TabArena: lower is better"
    )
    axes.set_ylabel("Error over that of bagged default CatBoost")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
