"""Whether R²'s interval holds, how well the audit finds faults, and what the report costs.

python benchmarks/insight.py [intervals] [audit] [outliers] [classes] [report]
"""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import nearkin
from nearkin.validation import scores

from harness import DATA, best_time, describe_machine, print_table

FLIPPED = 0.05


def coverage(errors, rows, repeats=4000):
    """How often R²'s 95% interval holds the truth, for errors of mean 0 about a known signal."""
    rng, evidence, covered = np.random.default_rng(0), scores.Evidence(np.arange(rows)), 0
    variance = np.e * (np.e - 1) if errors == "lognormal" else 1
    for _ in range(repeats):
        signal, noise = rng.normal(size=(2, rows)) * [[2], [1]]
        actual = signal + (np.exp(noise) - np.exp(0.5) if errors == "lognormal" else noise)
        score = scores.r2(actual, signal, np.zeros(rows), evidence)
        covered += score.low <= 4 / (4 + variance) <= score.high
    return f"{covered / repeats:.0%}"


def many_classes_row(rows=30_000, classes=10_000):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = rng.normal(size=(classes, 6))[y] + rng.normal(0, 0.05, (rows, 6))
    tracemalloc.start()
    nearkin.audit(X, y, task="classification")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{rows:,}", f"{classes:,}", f"{peak / 1e6:,.0f} MB"


def audit_row(name):
    table = pd.read_parquet(DATA / "suite" / f"{name}.parquet")
    codes, classes = pd.factorize(table.pop("target"))
    rng = np.random.default_rng(0)
    flipped = rng.permutation(len(codes)) < FLIPPED * len(codes)
    codes = (codes + flipped * rng.integers(1, len(classes), len(codes))) % len(classes)
    result = nearkin.audit(table, np.asarray(classes)[codes], task="classification")
    named = flipped[[finding.row for finding in result.of("wrong label")]]
    auc = roc_auc_score(flipped, result.label_scores)
    return name, f"{auc:.3f}", f"{named.sum() / flipped.sum():.0%}", f"{named.mean():.0%}"


def outlier_figures(path):
    """ROC AUC of the audit and of isolation forests; shares named of outliers and of other rows."""
    table = pd.read_parquet(path)
    outlying = table.pop(table.columns[-1]).to_numpy() == 1
    result = nearkin.audit(table)
    named = np.isin(np.arange(len(table)), [finding.row for finding in result.findings])
    forests = (IsolationForest(random_state=seed).fit(table) for seed in range(5))
    peer = np.mean([roc_auc_score(outlying, -forest.score_samples(table)) for forest in forests])
    own = roc_auc_score(outlying, result.outlier_scores)
    return own, peer, named[outlying].mean(), named[~outlying].mean()


def outlier_rows():
    paths = sorted((DATA / "outliers").glob("*.parquet"))
    figures = {path.stem: outlier_figures(path) for path in paths}
    figures["Mean"] = np.mean(list(figures.values()), axis=0)
    for name, (own, peer, found, others) in figures.items():
        yield name, f"{own:.3f}", f"{peer:.3f}", f"{found:.1%}", f"{others:.2%}"


def report_row(name):
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")

        def fit(table, *options):
            program = [sys.executable, "-c", "from nearkin.cli import main; main()"]
            command = ["fit", table, "--target", "target", "--out", Path(folder, "model.kin")]
            subprocess.run([*program, *command, *options], check=True, capture_output=True)

        fit(DATA / "suite" / "credit_g.parquet", "--report", page)  # compiles the kernels
        table = DATA / "suite" / f"{name}.parquet"
        alone = best_time(lambda: fit(table), repeats=2, budget=30)
        both = best_time(lambda: fit(table, "--report", page), repeats=2, budget=30)
        size = page.stat().st_size / 1e6
    return name, f"{alone:.1f} s", f"{both:.1f} s", f"{both / alone - 1:.0%}", f"{size:.2f} MB"


if __name__ == "__main__":
    parts = sys.argv[1:] or ["intervals", "audit", "outliers", "classes", "report"]
    describe_machine()
    if "intervals" in parts:
        lines = [
            (errors, *(coverage(errors, rows) for rows in (30, 100, 500)))
            for errors in ("normal", "lognormal")
        ]
        print_table(["Errors", "30 rows", "100 rows", "500 rows"], lines)
    if "classes" in parts:
        print_table(["Rows", "Classes", "Peak of audit's arrays"], [many_classes_row()])
    if "audit" in parts:
        header = ["Data", "ROC AUC", "Flipped rows named", "Named rows that were flipped"]
        print_table(header, map(audit_row, ["letter", "satimage", "spambase"]))
    if "outliers" in parts:
        header = ["Data", "ROC AUC", "Isolation forest's", "Outliers named", "Other rows named"]
        print_table(header, outlier_rows())
    if "report" in parts:
        print_table(["Data", "fit", "fit --report", "Added", "Page"], map(report_row, ["adult"]))
