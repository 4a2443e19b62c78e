"""Where the examples find their data: in the folder named on the command line, or else online."""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml


def local(name):
    """The file of that name in the folder that the user gave; None if they gave none."""
    return Path(sys.argv[1]) / name if len(sys.argv) > 1 else None


def mnist():
    """The 70,000 digits of LeCun, Cortes and Burges: 784 pixels a row, and the labels."""
    if path := local("mnist.npz"):
        with np.load(path) as digits:
            return digits["X"], digits["y"]
    X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
    return X.astype(np.uint8), y.astype(np.uint8)
