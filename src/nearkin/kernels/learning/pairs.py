"""Screen candidate features, such as the ratio of two columns, against a model's residuals.

Each candidate is cut into bins, and scored by how much a separate effect in each bin would explain.
"""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.learning.float_lanes import LANES, if_less, load, splat, store


@kernel(_nrt=False)
def bin_values(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """Give each value its bin: the number of edges below it. NaN and infinity get an extra bin.

    `values` is (candidates, rows), with the rows padded to a multiple of LANES.
    """
    one, zero = splat(1), splat(0)
    for line in range(len(values)):
        for row in range(0, values.shape[1], LANES):
            own, count = load(values, (line, row)), zero
            for edge in edges[line]:
                count += if_less(splat(edge), own, one, zero)
            store(
                bins,
                (line, row),
                if_less(abs(own), splat(np.inf), count, splat(len(edges[line]) + 1)),
            )


@kernel(_nrt=False)
def evidence(
    bins: np.ndarray,
    gradients: np.ndarray,
    weights: np.ndarray,
    precisions: np.ndarray,
    shares: np.ndarray,
    sums: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Add to `gains` (candidates, priors) the log Bayes factor for an effect in each bin.

    Let G be the sum of a bin's `gradients`, and H its information. Under a Gaussian prior of
    precision τ on the bin's effect, the Laplace approximation of the log Bayes factor is

        (G² / (H + τ) − log(1 + H / τ)) / 2

    H is the larger of the sum of the `weights`, which the model expects, and the sum of the squared
    gradients, so that a single outlying row is no evidence. Under a prior whose share π is below 1,
    only that share of the bins have an effect (spike and slab), and a factor B becomes πB + 1 − π.

    `sums` (bins, 3) is work space that must be zero, and is left so.
    """
    for line in range(len(bins)):
        for row in range(len(gradients)):
            place = np.uint32(bins[line, row])
            sums[place, 0] += gradients[row]
            sums[place, 1] += weights[row]
            sums[place, 2] += gradients[row] * gradients[row]
        for own in range(len(sums)):
            if sums[own, 1] > 0:
                gradient, information = sums[own, 0], max(sums[own, 1], sums[own, 2])
                for prior, precision in enumerate(precisions):
                    cost = math.log1p(information / precision)
                    gain = (gradient * gradient / (information + precision) - cost) / 2
                    if shares[prior] < 1:
                        gain += math.log(shares[prior] + (1 - shares[prior]) * math.exp(-gain))
                    gains[line, prior] += gain
            sums[own, 0] = sums[own, 1] = sums[own, 2] = 0
