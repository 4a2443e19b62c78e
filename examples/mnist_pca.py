"""How few principal components k-NN needs to read digits, and the time that they save.

python examples/mnist_pca.py [FOLDER with mnist.npz]
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import sources
from sklearn.decomposition import PCA

from nearkin import KNeighborsClassifier

COMPONENTS = [2, 5, 10, 20, 30, 50, 100, 200, 400]

pixels, digits = sources.mnist()
split = len(digits) * 6 // 7  # the usual 60,000 for training and 10,000 for testing
train, test = slice(split), slice(split, None)


def accuracy_and_seconds(X):
    start = time.perf_counter()
    model = KNeighborsClassifier(n_neighbors=5).fit(X[train], digits[train])
    return model.score(X[test], digits[test]), time.perf_counter() - start


def timed(name, X):
    """The quicker of two runs, because the first ever also compiles the search."""
    accuracy, seconds = min(accuracy_and_seconds(X) for _ in range(2))
    print(f"{name:>14}: accuracy {accuracy:.4f} in {seconds:.2f} s")
    return accuracy, seconds


# Components come in order of variance, so one PCA serves every count.
floats = pixels.astype(np.float32)
projected = PCA(max(COMPONENTS)).fit(floats[train]).transform(floats)
results = np.array([timed(f"{count} components", projected[:, :count]) for count in COMPONENTS])
on_pixels = timed("784 pixels", pixels)

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
labels = ["Accuracy on the test digits", "Seconds to fit and predict, after PCA"]
for ax, values, reference, label in zip(axes, results.T, on_pixels, labels, strict=True):
    ax.semilogx(COMPONENTS, values, "o-", label="principal components")
    ax.axhline(reference, color="grey", linestyle="--", label="all 784 pixels")
    ax.set_xticks(COMPONENTS, map(str, COMPONENTS))
    ax.minorticks_off()
    ax.set(xlabel="Components", title=label)
axes[0].legend(loc="lower right")
figure.savefig("mnist_pca.png", dpi=150)
print("Wrote mnist_pca.png")
