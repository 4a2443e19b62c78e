"""Fit an additive trend one block of coefficients at a time, and read it off.

There are three kinds of block. All slopes are one dense block. A curve has a coefficient at each
knot of a number, and steps have one for each level: both are tridiagonal. Terms are sparse columns.
Each kernel takes a Newton step on its blocks and keeps the rows' `pulls`, the weighted residuals,
up to date. None uses BLAS, whose rounding depends on its threads.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.learning.float_lanes import LANES, fma, inlined, load, splat, store, total

_LEVEL_RIDGE = 0.02  # a curve's penalty is on its rises, which alone would leave its level free


@kernel(_nrt=False)
def gram(lines: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    """Fill the lower triangle with the weighted products of the `lines`, of whole vectors."""
    for start in range(0, lines.shape[1], 1024):
        for first in range(len(lines)):
            for second in range(first + 1):
                sums = splat(0)
                for row in range(start, min(start + 1024, lines.shape[1]), LANES):
                    weighted = load(weights, (row,)) * load(lines, (first, row))
                    sums = fma(weighted, load(lines, (second, row)), sums)
                products[first, second] += total(sums)


@kernel(_nrt=False)
def invert(matrix: np.ndarray) -> None:
    """Replace a positive definite matrix by its inverse, by sweeping each pivot in turn."""
    for pivot in range(len(matrix)):
        own, scale = matrix[pivot], 1 / matrix[pivot, pivot]
        own[pivot] = 1
        for column in range(len(matrix)):
            own[column] *= scale
        for line in range(len(matrix)):
            if line != pivot:
                other, size = matrix[line], matrix[line, pivot]
                other[pivot] = 0
                for column in range(len(matrix)):
                    other[column] -= size * own[column]


@kernel(_nrt=False)
def step_slopes(
    lines: np.ndarray,
    weights: np.ndarray,
    covariance: np.ndarray,
    precisions: np.ndarray,
    slopes: np.ndarray,
    pulls: np.ndarray,
    trend: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for line in range(len(lines)):
        sums = splat(0)
        for row in range(0, len(pulls), LANES):
            sums = fma(load(lines, (line, row)), load(pulls, (row,)), sums)
        gradient[line] = total(sums) - precisions[line] * slopes[line]
    for line in range(len(lines)):
        step = 0.0
        for other in range(len(lines)):
            step += covariance[line, other] * gradient[other]
        slopes[line] += step
        for row in range(0, len(pulls), LANES):
            rise = splat(step) * load(lines, (line, row))
            store(trend, (row,), load(trend, (row,)) + rise)
            store(pulls, (row,), load(pulls, (row,)) - rise * load(weights, (row,)))


@inlined
def _between(values: np.ndarray, position: float) -> float:
    knot = np.uint32(position)
    return values[knot] + (position - np.float32(knot)) * (
        values[knot + np.uint32(1)] - values[knot]
    )


@kernel(_nrt=False)
def step_blocks(
    positions: np.ndarray,
    starts: np.ndarray,
    n_curves: int,
    weights: np.ndarray,
    variances: np.ndarray,
    coefficients: np.ndarray,
    pulls: np.ndarray,
    trend: np.ndarray,
    work: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """`positions` is (blocks, rows), with the curves first. A block ends with two spare zeros.

    `evidence` gets each block's penalty at unit variance, and its degrees of freedom.
    """
    for block in range(len(positions)):
        own, at = coefficients[starts[block] : starts[block + 1]], positions[block]
        size, diagonal, beside, step = len(own) - 2, work[0], work[1], work[2]
        for knot in range(size + 2):
            diagonal[knot] = beside[knot] = step[knot] = 0
        ridge, stiffness = 1 / variances[block], 0.0
        if block < n_curves:
            ridge, stiffness = ridge * _LEVEL_RIDGE, ridge * size
            for row in range(len(at)):
                before = np.uint32(at[row])
                upper = at[row] - np.float32(before)
                lower, after = np.float32(1) - upper, before + np.uint32(1)
                diagonal[before] += weights[row] * lower * lower
                diagonal[after] += weights[row] * upper * upper
                beside[before] += weights[row] * lower * upper
                step[before] += pulls[row] * lower
                step[after] += pulls[row] * upper
        else:
            for row in range(len(at)):
                diagonal[np.uint32(at[row])] += weights[row]
                step[np.uint32(at[row])] += pulls[row]
        for knot in range(size):
            diagonal[knot] += ridge
            step[knot] -= ridge * own[knot]
            if knot:
                rise, last = stiffness * (own[knot] - own[knot - 1]), knot - 1
                diagonal[last] += stiffness
                beside[last] = (beside[last] - stiffness) / diagonal[last]
                step[last] += rise
                diagonal[knot] += stiffness - beside[last] * beside[last] * diagonal[last]
                step[knot] -= rise + beside[last] * step[last]
        step[size] = step[size + 1] = beside[size - 1] = 0
        penalty = prior_part = later = 0.0
        for knot in range(size - 1, -1, -1):
            step[knot] = step[knot] / diagonal[knot] - beside[knot] * step[knot + 1]
            own[knot] += step[knot]
            variance = 1 / diagonal[knot] + beside[knot] * beside[knot] * later
            penalty += ridge * own[knot] * own[knot]
            prior_part += ridge * variance
            if knot < size - 1:
                penalty += stiffness * (own[knot + 1] - own[knot]) ** 2
                prior_part += stiffness * (variance + later + 2 * beside[knot] * later)
            later = variance
        evidence[0, block], evidence[1, block] = penalty * variances[block], size - prior_part
        for row in range(len(at)):
            rise = _between(step, at[row])
            trend[row] += rise
            pulls[row] -= rise * weights[row]


@kernel(_nrt=False)
def step_terms(
    starts: np.ndarray,
    rows: np.ndarray,
    amounts: np.ndarray,
    weights: np.ndarray,
    precision: float,
    coefficients: np.ndarray,
    pulls: np.ndarray,
    trend: np.ndarray,
) -> None:
    """The terms are the columns of a CSC matrix."""
    for term in range(len(coefficients)):
        curvature, gradient = 0.0, -precision * coefficients[term]
        for item in range(starts[term], starts[term + 1]):
            curvature += weights[rows[item]] * amounts[item] * amounts[item]
            gradient += pulls[rows[item]] * amounts[item]
        step = gradient / (curvature + precision)
        coefficients[term] += step
        for item in range(starts[term], starts[term + 1]):
            trend[rows[item]] += step * amounts[item]
            pulls[rows[item]] -= step * amounts[item] * weights[rows[item]]


@kernel(_nrt=False)
def add_blocks(
    positions: np.ndarray, starts: np.ndarray, tables: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums` (rows, tables) what each table holds at the `positions` (rows, blocks)."""
    for row in range(len(positions)):
        for table in range(len(tables)):
            whole = 0.0
            for block in range(positions.shape[1]):
                own = tables[table, starts[block] : starts[block + 1]]
                whole += _between(own, min(positions[row, block], np.float32(len(own) - 2)))
            sums[row, table] += whole
