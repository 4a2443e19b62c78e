"""The soft vote of a query's neighbours, its correction, and the gradient of both.

A neighbour's share of the vote falls as exp(-distance). The correction is a kernel ridge fit to
what the closest neighbours' targets differ from the vote by, read off at the query. Its kernel is
exp(-distance) plus a linear term. Both are linear in the targets, so both come out as one number
per neighbour, whatever the targets are.

`weights` has a line per use of a coordinate: in the VOTE's distance, in the KERNEL's distance, and
as a SLOPE. A coordinate's gap is capped at `caps`: 1 turns category codes into a mismatch.

One query's scratch space `offsets` holds a line per coordinate, with each neighbour's offset from
the query. Loops run along those lines, so that they fill vector lanes.
"""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.learning.cholesky import factor, substitute, summing

VOTE, KERNEL, SLOPE = range(3)
_ZERO = np.float32(0.0)


@summing
def _vote(
    offsets: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    masses: np.ndarray,
    shares: np.ndarray,
    centre: np.ndarray,
) -> None:
    """Fill `shares`, and `centre` with the voters' mean offset."""
    count = len(shares)
    for voter in range(count):
        shares[voter] = _ZERO
    for axis in range(len(caps)):
        weight, cap = weights[VOTE, axis], caps[axis]
        for voter in range(count):
            shares[voter] += weight * min(abs(offsets[axis, voter]), cap)
    nearest, total = shares[0], _ZERO
    for voter in range(count):
        nearest = min(nearest, shares[voter])
    for voter in range(count):
        shares[voter] = masses[voter] * math.exp(max(nearest - shares[voter], np.float32(-40)))
        total += shares[voter]
    for voter in range(count):
        shares[voter] /= total
    for axis in range(len(caps)):
        mean = _ZERO
        for voter in range(count):
            mean += shares[voter] * offsets[axis, voter]
        centre[axis] = mean


@summing
def _correct(
    offsets: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    centre: np.ndarray,
    masses: np.ndarray,
    ridge: float,
    close: int,
    likeness: np.ndarray,
    products: np.ndarray,
    system: np.ndarray,
    reliance: np.ndarray,
) -> None:
    """Fill `reliance`, the ridge fit's coefficient on each of the `close` first neighbours.

    `likeness` keeps exp(-distance) between them, and from the query in its line `close`. The last
    cell of `system` gets the variance at the query that they leave unexplained.
    """
    for first in range(close + 1):
        width = min(close, (first + 8) & ~7)  # whole vectors cost less than the bare triangle
        for second in range(width):
            likeness[first, second] = products[second] = _ZERO
        for axis in range(len(caps)):
            weight, cap, mean = weights[KERNEL, axis], caps[axis], centre[axis]
            own = offsets[axis, first] if first < close else _ZERO
            lever = weights[SLOPE, axis] * weights[SLOPE, axis] * (own - mean)
            for second in range(width):
                other = offsets[axis, second]
                likeness[first, second] += weight * min(abs(own - other), cap)
                products[second] += lever * (other - mean)
        line = system[first]
        for second in range(min(first + 1, close)):
            alike = math.exp(-min(likeness[first, second], np.float32(40)))
            likeness[first, second] = likeness[second, first] = alike
            line[second] = np.float64(alike) + products[second]
        if first < close:
            line[first] += ridge / masses[first] + 1e-5 * line[first]  # above float32's rounding
    for voter in range(close):
        reliance[voter] = system[close, voter]
    factor(system, close)
    substitute(system, close, reliance)
    unexplained = 1.0
    for axis in range(len(caps)):
        unexplained += (weights[SLOPE, axis] * centre[axis]) ** 2
    for voter in range(close):
        unexplained -= reliance[voter] * system[close, voter]
    system[close, close] = max(unexplained, 0.0)


@summing
def _descend(
    offsets: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    centre: np.ndarray,
    shares: np.ndarray,
    close: int,
    likeness: np.ndarray,
    reliance: np.ndarray,
    fitted: np.ndarray,
    pulls: np.ndarray,
    moves: np.ndarray,
    log_weight_gradient: np.ndarray,
) -> None:
    """Fill `moves` with the gradient on `offsets`, and add that on the weights' logarithms.

    `pulls` comes as the gradient on `shares` through the vote alone. `fitted` solves the ridge
    system for the gradient on `reliance`.
    """
    count = len(shares)
    for first in range(close):
        for second in range(close):
            both = fitted[first] * reliance[second] + fitted[second] * reliance[first]
            likeness[first, second] *= np.float32(both)
        likeness[close, first] *= np.float32(-fitted[first])
    for axis in range(len(caps)):
        weight, mean, total = weights[KERNEL, axis], centre[axis], _ZERO
        for voter in range(count):
            moves[axis, voter] = _ZERO
        if caps[axis] == 1.0:
            for first in range(close + 1):
                own = offsets[axis, first] if first < close else _ZERO
                for second in range(first):
                    total += likeness[first, second] * np.float32(offsets[axis, second] != own)
            log_weight_gradient[KERNEL, axis] += weight * total
            continue
        for first in range(close + 1):
            own = offsets[axis, first] if first < close else _ZERO
            for second in range(close):
                other, pair = offsets[axis, second], weight * likeness[first, second]
                moves[axis, second] += pair if other > own else -pair if other < own else _ZERO
        along_fit, along_reliance, fit_sum, reliance_sum = 0.0, 1.0 * mean, 0.0, -1.0
        for voter in range(close):
            total += moves[axis, voter] * offsets[axis, voter]
            along_fit += fitted[voter] * (offsets[axis, voter] - mean)
            along_reliance += reliance[voter] * (offsets[axis, voter] - mean)
            fit_sum += fitted[voter]
            reliance_sum += reliance[voter]
        square = weights[SLOPE, axis] * weights[SLOPE, axis]
        log_weight_gradient[KERNEL, axis] += total
        log_weight_gradient[SLOPE, axis] -= 2.0 * square * along_fit * along_reliance
        for voter in range(close):
            both = fitted[voter] * along_reliance + reliance[voter] * along_fit
            moves[axis, voter] -= square * both
        on_centre = np.float32(square * (fit_sum * along_reliance + reliance_sum * along_fit))
        for voter in range(count):
            moves[axis, voter] += on_centre * shares[voter]
            pulls[voter] += on_centre * offsets[axis, voter]
    usual = _ZERO
    for voter in range(count):
        usual += shares[voter] * pulls[voter]
    for voter in range(count):
        pulls[voter] = shares[voter] * (usual - pulls[voter])
    for axis in range(len(caps)):
        weight, cap, total = weights[VOTE, axis], caps[axis], _ZERO
        for voter in range(count):
            offset, pull = offsets[axis, voter], weight * pulls[voter]
            total += pull * min(abs(offset), cap)
            moves[axis, voter] += pull if offset > 0 else -pull if offset < 0 else _ZERO
        log_weight_gradient[VOTE, axis] += total


@summing
def _doubt(
    values: np.ndarray, shares: np.ndarray, ridge: float, close: int, system: np.ndarray
) -> float:
    """The standard deviation of the query's value, reading the fit as a Gaussian process."""
    vote, total, misses = 0.0, 0.0, system[close]
    for voter in range(len(shares)):
        vote += shares[voter] * values[voter]
    for voter in range(close):
        misses[voter] = values[voter] - vote
    substitute(system, close, misses)
    for voter in range(close):
        total += misses[voter] * (values[voter] - vote)
    return math.sqrt(max(total, 0.0) * (ridge + system[close, close]) / max(close, 1))


@subroutine(_nrt=False)
def _gather(points: np.ndarray, rows: np.ndarray, query: np.ndarray, offsets: np.ndarray) -> None:
    for voter in range(len(rows)):
        point = points[rows[voter]]
        for axis in range(len(query)):
            offsets[axis, voter] = point[axis] - query[axis]


@kernel(_nrt=False)
def weigh_neighbors(
    points: np.ndarray,
    queries: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    masses: np.ndarray,
    values: np.ndarray,
    closes: np.ndarray,
    weights: np.ndarray,
    caps: np.ndarray,
    ridge: float,
    scratch: tuple[np.ndarray, ...],
    shares: np.ndarray,
    reliances: np.ndarray,
    doubts: np.ndarray,
) -> None:
    """Fill each neighbour's share of the vote, and the ridge fit's reliance on it.

    A query's neighbours are `rows[starts[query] : starts[query + 1]]`, nearest first, each
    standing for `masses` rows. The first `closes[query]` of them take part in the ridge fit.
    If their `values` are given, `doubts` gets how far off each query's estimate is likely to be.
    """
    offsets, centre, likeness, products, system = scratch
    for query in range(len(queries)):
        own = slice(starts[query], starts[query + 1])
        if own.start < own.stop:
            _gather(points, rows[own], queries[query], offsets)
            _vote(offsets, weights, caps, masses[own], shares[own], centre)
            _correct(
                offsets, weights, caps, centre, masses[own], ridge, closes[query],
                likeness, products, system, reliances[own],
            )  # fmt: skip
            if len(values):
                doubts[query] = _doubt(values[own], shares[own], ridge, closes[query], system)


@kernel(_nrt=False)
def add_gradients(
    points: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    close: int,
    weights: np.ndarray,
    caps: np.ndarray,
    ridge: float,
    outputs: np.ndarray,
    values: np.ndarray,
    floor: float,
    vote_weight: float,
    scratch: tuple[np.ndarray, ...],
    work: tuple[np.ndarray, ...],
    point_gradient: np.ndarray,
    log_weight_gradient: np.ndarray,
) -> tuple[float, float]:
    """Add the gradient of half the squared error with which `rows` predict the points `queries`.

    A point's target is `values[point]` at position `outputs[point]` and zero elsewhere, which
    covers a number and a class alike. Predictions are held between `floor` and 1 - `floor`. The
    uncorrected vote's own error counts `vote_weight` times. Returns the corrected vote's squared
    error and the gradient on the logarithm of `ridge`.
    """
    offsets, centre, likeness, products, system = scratch
    masses, shares, pulls, moves, reliance, fitted, vote, miss = work
    error, ridge_gradient = 0.0, 0.0
    for place in range(len(queries)):
        query, voters = queries[place], rows[place]
        _gather(points, voters, points[query], offsets)
        _vote(offsets, weights, caps, masses, shares, centre)
        _correct(
            offsets, weights, caps, centre, masses, ridge, close,
            likeness, products, system, reliance,
        )  # fmt: skip

        kept = 1.0
        for output in range(len(vote)):
            vote[output] = miss[output] = 0.0
        for voter in range(len(voters)):
            vote[outputs[voters[voter]]] += shares[voter] * values[voters[voter]]
        for voter in range(close):
            miss[outputs[voters[voter]]] += reliance[voter] * values[voters[voter]]
            kept -= reliance[voter]
        usual = 0.0
        for output in range(len(vote)):
            truth = values[query] if output == outputs[query] else 0.0
            miss[output] = min(max(miss[output] + kept * vote[output], floor), 1.0 - floor) - truth
            error += miss[output] * miss[output]
            usual += miss[output] * vote[output]
            vote[output] = kept * miss[output] + vote_weight * (vote[output] - truth)

        for voter in range(len(voters)):
            pulls[voter] = vote[outputs[voters[voter]]] * values[voters[voter]]
        for voter in range(close):
            fitted[voter] = miss[outputs[voters[voter]]] * values[voters[voter]] - usual
        substitute(system, close, fitted)
        for voter in range(close):
            ridge_gradient -= ridge * fitted[voter] * reliance[voter]
        _descend(
            offsets, weights, caps, centre, shares, close, likeness, reliance, fitted,
            pulls, moves, log_weight_gradient,
        )  # fmt: skip
        for voter in range(len(voters)):
            line = point_gradient[voters[voter]]
            for axis in range(len(caps)):
                line[axis] += moves[axis, voter]
        for axis in range(len(caps)):
            total = _ZERO
            for voter in range(len(voters)):
                total += moves[axis, voter]
            point_gradient[query, axis] -= total
    return error, ridge_gradient
