"""Fit an additive model (GAM) by backfitting, and evaluate it.

Backfitting updates one block of coefficients at a time while the others stay fixed. Each update is
a Newton step on the log likelihood plus a Gaussian prior. With X the block's design matrix, β its
coefficients and P the prior's precision matrix, it solves

    (Xᵀ W X + P) step = Xᵀ g − P β

Here g, `gradients`, is the derivative of each row's log likelihood with respect to its linear
predictor: a weighted residual. W, `weights`, is the curvature, as in iteratively reweighted least
squares. Every step also updates the linear predictor, `fitted`, and the gradients.

The structure of X decides how the system is solved:

- The linear slopes of all features are one dense block (`step_slopes`).
- A number's curve is piecewise linear, with a coefficient at each knot, and a category has a
  coefficient for each level. Their systems are tridiagonal and diagonal (`step_blocks`).
- The terms of a text are sparse columns, updated by coordinate descent (`step_terms`).

No kernel calls BLAS, whose rounding depends on the number of threads.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import few_turns
from nearkin.kernels.learning.float_lanes import LANES, fma, inlined, load, splat, store, total

# A random walk penalises only differences, so a weak ridge penalty fixes a curve's overall level.
_LEVEL_RIDGE = 0.02


@kernel(_nrt=False)
def gram(design: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    """Add the lower triangle of the Gram matrix Xᵀ W X to `products`.

    `design` is Xᵀ, of shape (features, rows), with the rows padded to a multiple of LANES.
    """
    for start in range(0, design.shape[1], 1024):
        for first in range(len(design)):
            for a in range(0, first + 1, 4):  # four sums at once, to hide their latency
                b, c, d = min(a + 1, first), min(a + 2, first), min(a + 3, first)
                sum_a = sum_b = sum_c = sum_d = splat(0)
                for row in range(start, min(start + 1024, design.shape[1]), LANES):
                    weighted = load(weights, (row,)) * load(design, (first, row))
                    sum_a = fma(weighted, load(design, (a, row)), sum_a)
                    sum_b = fma(weighted, load(design, (b, row)), sum_b)
                    sum_c = fma(weighted, load(design, (c, row)), sum_c)
                    sum_d = fma(weighted, load(design, (d, row)), sum_d)
                sums = total(sum_a), total(sum_b), total(sum_c), total(sum_d)
                for second in range(a, d + 1):
                    products[first, second] += sums[second - a]


@kernel(_nrt=False)
def invert(matrix: np.ndarray) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination."""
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
    design: np.ndarray,
    weights: np.ndarray,
    covariance: np.ndarray,
    precisions: np.ndarray,
    slopes: np.ndarray,
    gradients: np.ndarray,
    fitted: np.ndarray,
    slope_gradients: np.ndarray,
) -> None:
    """Take a Newton step on all the linear `slopes` together.

    `design` is Xᵀ, `precisions` is the diagonal of P, and `covariance` is the inverse of Xᵀ W X +
    P. `slope_gradients` is work space for the right-hand side.
    """
    for feature in range(len(design)):
        sums = splat(0)
        for row in range(0, len(gradients), LANES):
            sums = fma(load(design, (feature, row)), load(gradients, (row,)), sums)
        slope_gradients[feature] = total(sums) - precisions[feature] * slopes[feature]
    for feature in range(len(design)):
        step = 0.0
        for other in range(len(design)):
            step += covariance[feature, other] * slope_gradients[other]
        slopes[feature] += step
        for row in range(0, len(gradients), LANES):
            change = splat(step) * load(design, (feature, row))
            store(fitted, (row,), load(fitted, (row,)) + change)
            store(gradients, (row,), load(gradients, (row,)) - change * load(weights, (row,)))


@inlined
def _between(values: np.ndarray, position: float) -> float:
    """Interpolate `values` linearly at a fractional position."""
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
    gradients: np.ndarray,
    fitted: np.ndarray,
    work: np.ndarray,
    statistics: np.ndarray,
    jump_scores: np.ndarray,
) -> None:
    """Take a Newton step on each curve and each category in turn.

    `positions` (blocks, rows) has each row's position among a curve's knots, or its level. The
    first `n_curves` blocks are curves. Block b owns `coefficients[starts[b]:starts[b + 1]]`, of
    which the last two are zeros that unseen levels and interpolation may read.

    A category's levels are independent under the prior, each with the block's variance. A curve has
    a first-order random-walk prior: the differences between adjacent knots are independent, and
    share the block's variance equally. P is then tridiagonal, so an LDLᵀ factorisation solves the
    system in linear time, and its backward pass also gives the posterior variances.

    `statistics` (2, blocks) gets what empirical Bayes needs to estimate each variance: the penalty
    βᵀ P β at unit variance, and the effective degrees of freedom. `jump_scores` gets a squared
    z-score for the difference after each knot, which is large where the curve has a jump.
    """
    for block in range(len(positions)):
        own, at = coefficients[starts[block] : starts[block + 1]], positions[block]
        size, diagonal, off_diag, step = len(own) - 2, work[0], work[1], work[2]
        for knot in range(size + 2):
            diagonal[knot] = off_diag[knot] = step[knot] = 0
        ridge, stiffness = 1 / variances[block], 0.0
        # Accumulate Xᵀ W X in `diagonal` and `off_diag`, and Xᵀ g in `step`.
        if block < n_curves:
            ridge, stiffness = ridge * _LEVEL_RIDGE, ridge * size
            for row in range(len(at)):
                before = np.uint32(at[row])
                upper = at[row] - np.float32(before)
                lower, after = np.float32(1) - upper, before + np.uint32(1)
                diagonal[before] += weights[row] * lower * lower
                diagonal[after] += weights[row] * upper * upper
                off_diag[before] += weights[row] * lower * upper
                step[before] += gradients[row] * lower
                step[after] += gradients[row] * upper
        else:
            for row in range(len(at)):
                diagonal[np.uint32(at[row])] += weights[row]
                step[np.uint32(at[row])] += gradients[row]
        # Add the prior, factorise, and substitute forward.
        for knot in range(size):
            diagonal[knot] += ridge
            step[knot] -= ridge * own[knot]
            if knot:
                rise, last = stiffness * (own[knot] - own[knot - 1]), knot - 1
                diagonal[last] += stiffness
                off_diag[last] = (off_diag[last] - stiffness) / diagonal[last]
                step[last] += rise
                diagonal[knot] += stiffness - off_diag[last] * off_diag[last] * diagonal[last]
                step[knot] -= rise + off_diag[last] * step[last]
        step[size] = step[size + 1] = off_diag[size - 1] = 0
        # Substitute back. `shrinkage` is the trace of P times the posterior covariance.
        penalty = shrinkage = next_var = 0.0
        for knot in range(size - 1, -1, -1):
            step[knot] = step[knot] / diagonal[knot] - off_diag[knot] * step[knot + 1]
            own[knot] += step[knot]
            variance = 1 / diagonal[knot] + off_diag[knot] * off_diag[knot] * next_var
            penalty += ridge * own[knot] * own[knot]
            shrinkage += ridge * variance
            if knot < size - 1:
                square = stiffness * (own[knot + 1] - own[knot]) ** 2
                rise_variance = stiffness * (variance + next_var + 2 * off_diag[knot] * next_var)
                penalty, shrinkage = penalty + square, shrinkage + rise_variance
                jump_scores[starts[block] + knot] = square / max(1 - rise_variance, 1e-6)
            next_var = variance
        statistics[0, block], statistics[1, block] = penalty * variances[block], size - shrinkage
        for row in range(len(at)):
            rise = _between(step, at[row])
            fitted[row] += rise
            gradients[row] -= rise * weights[row]


@kernel(_nrt=False, fastmath={"contract"})
def step_terms(
    starts: np.ndarray,
    rows: np.ndarray,
    amounts: np.ndarray,
    precision: float,
    coefficients: np.ndarray,
    states: np.ndarray,
) -> None:
    """Make one sweep of coordinate descent for a ridge regression on sparse terms.

    `starts`, `rows` and `amounts` are the CSC matrix of rows by terms. Two targets are fitted at
    once, so `coefficients` is (terms, 2): the real target, and the random probe from which the
    caller estimates the degrees of freedom (Hutchinson's trace estimator).

    `states` is flat, with four items for each row so that they share a cache line: its weight, its
    gradient for each target, and padding.
    """
    for term in range(len(coefficients)):
        curvature = first = second = np.float32(0)
        for item in range(starts[term], starts[term + 1]):
            few_turns()
            at, amount = rows[item] * np.uint64(4), amounts[item]
            curvature += states[at] * (amount * amount)
            first += states[at + np.uint64(1)] * amount
            second += states[at + np.uint64(2)] * amount
        first = np.float32((first - precision * coefficients[term, 0]) / (curvature + precision))
        second = np.float32((second - precision * coefficients[term, 1]) / (curvature + precision))
        coefficients[term, 0] += first
        coefficients[term, 1] += second
        for item in range(starts[term], starts[term + 1]):
            few_turns()
            at = rows[item] * np.uint64(4)
            weighted = states[at] * amounts[item]
            states[at + np.uint64(1)] -= first * weighted
            states[at + np.uint64(2)] -= second * weighted


@inlined
def _read(table: np.ndarray, starts: np.ndarray, positions: np.ndarray, block: int) -> float:
    """One block's effect on a row. A position past its end reads the zero that follows it."""
    own = table[starts[block] : starts[block + 1]]
    return _between(own, min(positions[block], np.float32(len(own) - 2)))


@kernel(_nrt=False)
def add_effects(
    positions: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    factors: np.ndarray,
    factor_tables: np.ndarray,
    products: np.ndarray,
    found: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Evaluate additive models, and add their values to `sums` (rows, models).

    Each line of `tables` holds one model's coefficients, and `positions` is (rows, blocks). The
    value is the sum of the blocks' effects fⱼ, plus the interactions Σ cⱼₖ gⱼ gₖ over pairs of the
    `factors`. `factor_tables` holds the g in the layout of `tables`, and `products` the c as a
    lower triangle. `found` is work space for one row's g.
    """
    for row in range(len(positions)):
        for table in range(len(tables)):
            whole = 0.0
            for block in range(positions.shape[1]):
                whole += _read(tables[table], starts, positions[row], block)
            for first in range(len(found)):
                found[first] = _read(
                    factor_tables[table], starts, positions[row], factors[table, first]
                )
                slope = 0.0
                for second in range(first):
                    slope += products[table, first, second] * found[second]
                whole += slope * found[first]
            sums[row, table] += whole
