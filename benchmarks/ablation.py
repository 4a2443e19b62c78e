"""What each mechanism of the learning recipe is worth, over the sets of the suite and the arena.

    python benchmarks/ablation.py

One run's luck is larger than most effects. So each of 24 runs switches off about half of the
mechanisms, in a Plackett-Burman design, and a mechanism's cost is the mean log error of the runs
without it, less that of the runs with it. The design's spare columns show the noise that is left.
A set has at most 10,000 training rows. It takes 20 minutes on two cores.
"""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import suite_problems
from arena import trial
from joblib import Parallel, delayed

from nearkin import AutoClassifier, AutoRegressor, NearkinWarning
from nearkin.auto import recipe

from harness import DATA, print_table

MOST_ROWS = 10_000
PRIME = 23  # one less than the runs; Paley's construction needs it to leave 3 over from fours
# The constants that switch each off. A lower-case name is a kind of parameter, which then rests.
MECHANISMS = {
    "Cuts": {"CUT_ROUNDS": 0},
    "Screened pairs": {"MOST_PAIRS": 0},
    "Chief combinations": {"CHIEF_FEATURES": (0, 0)},
    "Products": {"MOST_FACTORS": 0},
    "Log link": {"SKEWED": np.inf},
    "Allowance for overlap": {"OVERLAPS": (1.0,) * 5},
    "Mean of the folds' effects": {"BAGGING": 0},
    "Level means": {"MOST_LEVEL_MEANS": 0},
    "Directions": {"DIRECTIONS": (0, 0)},
    "Tilts of warps": {"tilts": 0},
    "Pieces of warps": {"pieces": 0},
    "Kernel's own weights": {"kernel": 0},
    "Curvature": {"OVERALL_START": (*recipe.OVERALL_START[:4], 1e-12)},
    "Sparsity": {"SPARSITY": 0},
    "Priority sampling": {"EVEN_CHANCE": 1e6},
    "Thinned voters": {"THINNED": 0},
    "Loss of the bare vote": {"VOTE_WEIGHT": 0},
    "Fitted blend": {"BLEND_PRECISION": 1e9},
    "Lower caps": {"TRIED_CAPS": (1.0,)},
}


def design():
    """(runs, columns): true where a mechanism is off. Any two columns are orthogonal."""
    places = np.arange(PRIME)
    shifted = np.isin((places - places[:, None]) % PRIME, places**2 % PRIME)
    return np.vstack([shifted, np.zeros(PRIME, bool)])


def sets():
    """Each set's name, and the function from an estimator's settings to its error."""
    for name, task in pd.read_csv(DATA / "arena" / "index.csv")[["name", "task"]].to_numpy():
        X = pd.read_parquet(DATA / "arena" / f"{name}.parquet").sample(frac=1, random_state=0)
        X = X[X.groupby("is_test").cumcount() < MOST_ROWS]
        split = task, X, X.pop("target"), X.pop("is_test")
        model = AutoRegressor if task == "regression" else AutoClassifier
        yield name, lambda model=model, split=split: trial(model(n_jobs=1), *split)[0]
    for own in suite_problems():
        yield f"suite/{own.name}", lambda own=own: own.trial(own.nearkin().set_params(n_jobs=1))[0]


def errors(measure):
    """One set's error in each run."""
    warnings.simplefilter("ignore", NearkinWarning)
    found = []
    for run in design():
        switches = [each for each, off in zip(MECHANISMS.values(), run, strict=False) if off]
        given = {name: value for each in switches for name, value in each.items()}
        resting = {name: (0.0, 0.0) for name in given if name.islower()}
        constants = {name: value for name, value in given.items() if name.isupper()}
        with patch.multiple(recipe, PARAMETERS=recipe.PARAMETERS | resting, **constants):
            found.append(measure())
    return found


def main():
    names, measures = zip(*sets(), strict=True)
    found = np.log(Parallel(-1)(delayed(errors)(measure) for measure in measures))
    costs = found @ (2 * design() - 1) / (len(design()) / 2)
    lines = (
        (
            name,
            f"{own.mean():+.2%}",
            f"{np.median(own):+.2%}",
            f"{names[own.argmax()]} {own.max():+.1%}",
            f"{names[own.argmin()]} {own.min():+.1%}",
        )
        for name, own in zip(MECHANISMS, costs.T, strict=False)
    )
    print_table(["Without", "Error, mean", "Median", "Most", "Least"], lines)
    noise = np.sqrt(np.square(costs[:, len(MECHANISMS) :]).mean(axis=1).sum()) / len(names)
    print(f"\nA mean's standard error is about {noise:.2%}.")


if __name__ == "__main__":
    main()
