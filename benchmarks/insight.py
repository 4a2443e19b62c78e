"""How well the audit finds flipped labels, and what the report adds to `nearkin fit`.

python benchmarks/insight.py [audit] [report]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import nearkin

from harness import DATA, best_time, describe_machine, print_table

FLIPPED = 0.05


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
    parts = sys.argv[1:] or ["audit", "report"]
    describe_machine()
    if "audit" in parts:
        header = ["Data", "ROC AUC", "Flipped rows named", "Named rows that were flipped"]
        print_table(header, map(audit_row, ["letter", "satimage", "spambase"]))
    if "report" in parts:
        print_table(["Data", "fit", "fit --report", "Added", "Page"], map(report_row, ["adult"]))
