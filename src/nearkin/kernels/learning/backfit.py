"""Fit an additive trend one block of coefficients at a time, and read it off.

There are three kinds of block. All slopes are one dense block. A curve has a coefficient at each
knot of a number, and steps have one for each level: both are tridiagonal. Terms are sparse columns.
Each kernel takes a Newton step on its blocks and keeps the rows' `pulls`, the weighted residuals,
up to date. None uses BLAS, whose rounding depends on its threads.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import few_turns
from nearkin.kernels.learning.float_lanes import LANES, fma, inlined, load, splat, store, total

_LEVEL_RIDGE = 0.02  # a curve's penalty is on its rises, which alone would leave its level free


@kernel(_nrt=False)
def gram(lines: np.ndarray, weights: np.ndarray, products: np.ndarray) -> None:
    """Fill the lower triangle with the weighted products of the `lines`, of whole vectors."""
    for start in range(0, lines.shape[1], 1024):
        for first in range(len(lines)):
            for a in range(0, first + 1, 4):  # four sums at once, to hide their latency
                b, c, d = min(a + 1, first), min(a + 2, first), min(a + 3, first)
                on_a = on_b = on_c = on_d = splat(0)
                for row in range(start, min(start + 1024, lines.shape[1]), LANES):
                    weighted = load(weights, (row,)) * load(lines, (first, row))
                    on_a = fma(weighted, load(lines, (a, row)), on_a)
                    on_b = fma(weighted, load(lines, (b, row)), on_b)
                    on_c = fma(weighted, load(lines, (c, row)), on_c)
                    on_d = fma(weighted, load(lines, (d, row)), on_d)
                sums = total(on_a), total(on_b), total(on_c), total(on_d)
                for second in range(a, d + 1):
                    products[first, second] += sums[second - a]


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
    surprises: np.ndarray,
) -> None:
    """`positions` is (blocks, rows), with the curves first. A block ends with two spare zeros.

    `evidence` gets each block's penalty at unit variance, and its degrees of freedom. `surprises`
    gets, for a curve's rise after each knot, its square over the variance that the prior gives it.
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
                square = stiffness * (own[knot + 1] - own[knot]) ** 2
                unknown = stiffness * (variance + later + 2 * beside[knot] * later)
                penalty, prior_part = penalty + square, prior_part + unknown
                surprises[starts[block] + knot] = square / max(1 - unknown, 1e-6)
            later = variance
        evidence[0, block], evidence[1, block] = penalty * variances[block], size - prior_part
        for row in range(len(at)):
            rise = _between(step, at[row])
            trend[row] += rise
            pulls[row] -= rise * weights[row]


@kernel(_nrt=False, fastmath={"contract"})
def step_terms(
    starts: np.ndarray,
    rows: np.ndarray,
    amounts: np.ndarray,
    precision: float,
    coefficients: np.ndarray,
    states: np.ndarray,
) -> None:
    """Fit two targets at once to the terms, which are the columns of a CSC matrix.

    `coefficients` is (terms, 2). `states` has a line per row: its weight, its pull towards each
    target, and a spare item.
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
    own = table[starts[block] : starts[block + 1]]
    return _between(own, min(positions[block], np.float32(len(own) - 2)))


@kernel(_nrt=False)
def add_effects(
    positions: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
    chief: np.ndarray,
    factors: np.ndarray,
    products: np.ndarray,
    found: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums` (rows, tables) what each table holds at the `positions` (rows, blocks).

    Add the `products` of what `factors` holds for the `chief` blocks. `found` is room for those.
    """
    for row in range(len(positions)):
        for table in range(len(tables)):
            whole = 0.0
            for block in range(positions.shape[1]):
                whole += _read(tables[table], starts, positions[row], block)
            for first in range(len(found)):
                found[first] = _read(factors[table], starts, positions[row], chief[table, first])
                slope = 0.0
                for second in range(first):
                    slope += products[table, first, second] * found[second]
                whole += slope * found[first]
            sums[row, table] += whole
