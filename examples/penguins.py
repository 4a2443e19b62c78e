"""Tell penguin species apart on two principal components, and draw the decision regions.

python examples/penguins.py [FOLDER with penguins.csv]

The data are from K. Gorman and Palmer Station LTER (CC0); a copy lies beside this script.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import sources
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifier, plots

MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

table = pd.read_csv(sources.local("penguins.csv") or Path(__file__).with_suffix(".csv")).dropna()
components = make_pipeline(StandardScaler(), PCA(2)).fit_transform(table[MEASUREMENTS])
X, y = pd.DataFrame(components, columns=["first component", "second component"]), table["species"]

model = KNeighborsClassifier(n_neighbors=8).fit(X, y)
print(f"Accuracy on the training rows: {model.score(X, y):.3f}")
print(f"Accuracy with each row left out: {model.score(None, y):.3f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.5), layout="constrained")
in_four_columns = make_pipeline(StandardScaler(), KNeighborsClassifier(n_neighbors=8))
plots.row_map(in_four_columns.fit(table[MEASUREMENTS], y), ax=left)
plots.decision_regions(model, ax=right)
figure.savefig("penguins.png", dpi=150)
print("Wrote penguins.png")
