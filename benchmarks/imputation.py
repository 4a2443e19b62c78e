"""AutoImputer against miceforest and chained LightGBM, on real tables with cells hidden.

    python benchmarks/imputation.py [PART ...]

The parts are `tuned` and `unseen` (tables that did and did not take part in development),
`coverage` and `scale`; all by default. A column's error is its RMSE over its standard deviation, or
its error rate over that of the commonest level; a table's is their mean. Every method must fill a
column of whole numbers with whole numbers.
"""

import argparse
import resource
import time
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import nearkin
from nearkin.insight.imputation import impute_table

from harness import DATA, describe_machine, print_table

TABLES = {
    "tuned": "suite/abalone suite/concrete suite/california_housing suite/diamonds suite/magic "
    "suite/adult suite/credit_g suite/bike_sharing suite/telco_churn suite/ames",
    "unseen": "suite/bank_marketing suite/hypothyroid suite/letter arena/churn arena/heloc "
    "arena/HR_Analytics_Job_Change_of_Data_Scientists arena/Is-this-a-good-customer "
    "arena/Marketing_Campaign arena/healthcare_insurance_expenses arena/airfoil_self_noise",
}
ROWS, HIDDEN = 2000, 0.2


def table(name):
    """Up to 2,000 rows, as floats and categories, without identifiers and constants."""
    frame = pd.read_parquet(DATA / f"{name}.parquet")
    frame = frame.sample(min(ROWS, len(frame)), random_state=0).reset_index(drop=True)
    columns = {}
    for at, (_, column) in enumerate(frame.items()):
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
            columns[f"c{at}"] = column.astype(float)
        elif 1 < column.nunique() <= 50:
            codes = pd.Series(pd.factorize(column)[0])
            columns[f"c{at}"] = codes.map("level {}".format).mask(codes < 0).astype("category")
    return pd.DataFrame(columns).loc[:, lambda own: own.notna().mean() > 0.5]


def hidden_cells(frame, mechanism):
    """A fifth of the cells: completely at random, or depending on columns that stay whole."""
    random = np.random.default_rng(0)
    chances = np.full(frame.shape, HIDDEN)
    if mechanism == "MAR":
        whole = random.choice(frame.shape[1], max(1, frame.shape[1] // 4), replace=False)
        ranks = frame.iloc[:, whole].apply(lambda c: c.cat.codes if c.dtype == "category" else c)
        pulls = ranks.rank(pct=True).fillna(0.5) @ random.normal(size=(len(whole), frame.shape[1]))
        chances = expit(stats.zscore(pulls.to_numpy()) - 1.2)
        chances[:, whole] = 0
        chances *= HIDDEN / chances.mean()
    return (random.random(frame.shape) < chances) & frame.notna().to_numpy()


def chained_lightgbm(gappy):
    """Three rounds of 60 trees for each column, from means and modes."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    filled = gappy.fillna({name: obvious(column) for name, column in gappy.items()})
    for name in [*gappy.columns[gappy.isna().any()]] * 3:
        gaps, others = gappy[name].isna(), filled.drop(columns=name)
        kind = LGBMClassifier if gappy[name].dtype == "category" else LGBMRegressor
        model = kind(n_estimators=60, verbose=-1).fit(others[~gaps], gappy[name][~gaps])
        filled.loc[gaps, name] = model.predict(others[gaps])
    return filled


def mice_forest(gappy, **settings):
    """Two rounds, as in its README."""
    import miceforest

    kernel = miceforest.ImputationKernel(gappy, random_state=0, **settings)
    kernel.mice(2)
    return kernel.complete_data()


PEERS = {
    "LightGBM": chained_lightgbm,
    # Its default draws a donor; without that it gives its best guess, which has the lesser error.
    "miceforest": lambda gappy: mice_forest(gappy, mean_match_candidates=0),
    "miceforest's defaults": mice_forest,
}


def obvious(column):
    return column.mode()[0] if column.dtype == "category" else column.mean()


def column_errors(frame, hidden, filled):
    errors = {}
    for (name, column), gaps in zip(frame.items(), hidden.T, strict=True):
        truth, usual = column[gaps], obvious(column[~gaps])
        fills = filled[name][gaps].fillna(usual)
        if column.dtype == "category" and (truth != usual).any():
            errors[name] = (truth.astype(str) != fills.astype(str)).sum() / (truth != usual).sum()
        elif column.dtype != "category" and gaps.any():
            fills = fills.round() if (column.dropna() % 1 == 0).all() else fills
            errors[name] = ((truth - fills) ** 2).mean() ** 0.5 / column.std()
    return pd.Series(errors)


def timed(fill, frame, hidden):
    """A method's error on each column, and its seconds."""
    gappy = frame.mask(hidden)
    for name in gappy.select_dtypes("category"):
        gappy[name] = gappy[name].cat.remove_unused_categories()
    start = time.perf_counter()
    filled = fill(gappy)
    return column_errors(frame, hidden, filled), time.perf_counter() - start


def self_test(frame, hidden):
    """The printed error over the real one, as the mean over columns of each over its baseline."""
    result, printed, real = impute_table(frame.mask(hidden)), 0, 0
    for fill in result.columns:
        gaps = hidden[:, frame.columns.get_loc(fill.name)] & result.table[fill.name].notna()
        truth, fills = frame[fill.name][gaps], result.table[fill.name][gaps]
        if fill.baseline and gaps.any():
            wrong = truth != fills if fill.measure == "error rate" else abs(truth - fills)
            printed, real = (
                printed + fill.error / fill.baseline,
                real + wrong.mean() / fill.baseline,
            )
    return printed / real


def compared(name, mechanism):
    frame = table(name)
    hidden = hidden_cells(frame, mechanism)
    ours, seconds = timed(nearkin.AutoImputer().fit_transform, frame, hidden)
    peers = {}
    for peer, fill in PEERS.items():
        with suppress(ValueError):  # miceforest's defaults fail on tables with rare levels
            peers[peer] = timed(fill, frame, hidden)
    best = min(errors.mean() for errors, _ in peers.values())
    slower = min(taken for peer, (_, taken) in peers.items() if peer != "LightGBM") / seconds
    return ours.mean(), ours.mean() / best, self_test(frame, hidden), seconds, slower


def accuracy(names):
    lines = {(name, how): compared(name, how) for name in names for how in ("MCAR", "MAR")}
    lines["Geometric mean", ""] = stats.gmean(list(lines.values()))
    header = ["Table", "Gaps", "Error", "Over the best peer's", "Self-test over real", "Seconds"]
    print_table(
        [*header, "Times as fast as miceforest"],
        ([*job, *(f"{figure:.3f}" for figure in own)] for job, own in lines.items()),
    )


def survey(seed, count=500, draws=10):
    """Whether the pooled 95% interval of each coefficient covers it, by Rubin's rules.

    Income and schooling each lack 30% of their cells, depending on the outcome and on age.
    """
    random = np.random.default_rng(seed)
    age, noise = random.normal(size=count), random.normal(size=(3, count))
    urban, school = random.random(count) < expit(age), 0.4 * age + noise[0]
    income = 0.5 * school + 0.5 * urban + noise[1]
    design, true = [np.ones(count), age, urban, school, income], np.array([1, 0.3, -0.5, 0.4, 0.6])
    frame = pd.DataFrame({"age": age, "urban": urban, "school": school, "income": income})
    frame["y"] = true @ design + noise[2]
    frame["income"] = frame["income"].mask(
        random.random(count) < expit(stats.zscore(frame["y"]) - 1)
    )
    frame["school"] = frame["school"].mask(random.random(count) < expit(age - 1))
    estimates, variances = [], []
    for drawn in nearkin.AutoImputer(random_state=seed).fit(frame).sample(frame, draws):
        X = np.column_stack([np.ones(count), drawn.drop(columns="y").to_numpy(float)])
        coefficients, squares = np.linalg.lstsq(X, drawn["y"])[:2]
        estimates.append(coefficients)
        variances.append(squares / (count - len(true)) * np.linalg.inv(X.T @ X).diagonal())
    between = (1 + 1 / draws) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(variances, axis=0) + between
    reach = stats.t.ppf(0.975, (draws - 1) * (total / between) ** 2) * np.sqrt(total)
    return abs(np.mean(estimates, axis=0) - true) <= reach


def scaled(rows, columns):
    """Bent mixtures of a few hidden causes, of which every fifth is cut into levels."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(rows, 6)) @ random.normal(size=(6, columns))
    frame = pd.DataFrame(causes + np.sin(causes) + random.normal(size=causes.shape)).add_prefix("c")
    for name in frame.columns[::5]:
        frame[name] = pd.qcut(frame[name], 4, [*"pqrs"]).cat.as_unordered()
    hidden = random.random(frame.shape) < HIDDEN
    errors, seconds = timed(nearkin.AutoImputer().fit_transform, frame, hidden)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{rows:,} × {columns}", f"{errors.mean():.3f}", f"{seconds:.1f}", f"{peak:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parts = parser.parse_args().parts or [*TABLES, "coverage", "scale"]
    warnings.simplefilter("ignore")
    describe_machine()
    scaled(500, 10)  # compiling is not filling
    for part in (part for part in TABLES if part in parts):
        accuracy(TABLES[part].split())
    if "coverage" in parts:
        covered = np.mean([survey(seed) for seed in range(200)], axis=0)
        header = ["Intercept", "Age", "Urban", "Schooling", "Income"]
        print_table(header, [[f"{share:.1%}" for share in covered]])
    if "scale" in parts:
        shapes = (5000, 50), (5000, 500), (50_000, 20), (500_000, 20)
        print_table(["Table", "Error", "Seconds", "Peak GB"], (scaled(*s) for s in shapes))
