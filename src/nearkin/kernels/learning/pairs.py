"""Sum the residuals in each bin of many candidate features, and score what the bins explain."""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.learning.float_lanes import LANES, if_less, load, splat, store


@kernel(_nrt=False)
def bin_values(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """For each line of `values`, of whole vectors, count the edges below each. NaN comes last."""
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
    pulls: np.ndarray,
    weights: np.ndarray,
    precisions: np.ndarray,
    sums: np.ndarray,
    gains: np.ndarray,
) -> None:
    """For each line of `bins` and prior precision, the log Bayes factor for an effect per bin.

    A bin's information is the larger of what the model expects and what its residuals show, so
    that one wild row is no evidence. `sums` (bins, 3) comes and leaves as zeros.
    """
    for line in range(len(bins)):
        for row in range(len(pulls)):
            place = np.uint32(bins[line, row])
            sums[place, 0] += pulls[row]
            sums[place, 1] += weights[row]
            sums[place, 2] += pulls[row] * pulls[row]
        for own in range(len(sums)):
            if sums[own, 1] > 0:
                pull, information = sums[own, 0], max(sums[own, 1], sums[own, 2])
                for prior, precision in enumerate(precisions):
                    cost = math.log1p(information / precision)
                    gains[line, prior] += (pull * pull / (information + precision) - cost) / 2
            sums[own, 0] = sums[own, 1] = sums[own, 2] = 0
