"""Recover a sine from 30 noisy points, and draw the prediction against the true curve.

python examples/sine.py
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from nearkin import KNeighborsRegressor, plots

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(0, 5, 30)})
y = (np.sin(X["x"]) + rng.normal(0, 0.2, 30)).rename("y")
grid = np.linspace(0, 5, 200)

figure, axes = plt.subplots(1, 2, figsize=(12, 4.5), sharey=True, layout="constrained")
for ax, weights in zip(axes, ["uniform", "gaussian"], strict=True):
    model = KNeighborsRegressor(n_neighbors=8, weights=weights).fit(X, y)
    error = np.abs(model.predict(grid[:, None]) - np.sin(grid)).mean()
    print(f"Mean distance from the true curve with {weights} weights: {error:.3f}")

    plots.regression_curve(model, ax=ax)
    ax.plot(grid, np.sin(grid), "--", color="black", linewidth=1, label="sin(x)")
    ax.legend(loc="lower left")
figure.savefig("sine.png", dpi=150)
print("Wrote sine.png")
