"""The reverse-mode gradient (backpropagation) of `local_fit.smooth`, for one member.

Given the gradient of a loss with respect to the votes, it goes back through the linear solve, the
kernel and the softmax, to the embedded points, the axes' weights, λ and γ. The symbols are those of
`local_fit`.

It reads the intermediate results that `smooth` left in its scratch space, which must therefore have
a block for every sixteen queries, and it overwrites some of them.
"""

import numpy as np

from nearkin.kernels.jit.compiling import kernel
from nearkin.kernels.jit.intrinsics import few_turns
from nearkin.kernels.learning.float_lanes import (
    LANES,
    fma,
    if_less,
    inlined,
    load,
    signed,
    smaller,
    splat,
    store,
    total,
    totals,
)
from nearkin.kernels.learning.local_fit import (
    CAP,
    CURVATURE,
    KERNEL,
    RIDGE,
    SLOPE,
    VOTE,
    Scratch,
    Shortlists,
    Signals,
    apart,
    gather,
    substitute_back,
    turn,
)


@apart
def _through_solve(
    factor: np.ndarray, ridge_weights: np.ndarray, adjoint: np.ndarray, gram: np.ndarray
) -> None:
    """Backpropagate through w = (K + Λ)⁻¹ k(q), by the adjoint method.

    `adjoint` comes as the gradient with respect to w, and is replaced by a = (K + Λ)⁻¹ times that,
    which reuses the Cholesky factor. The gradient with respect to K is then −a wᵀ, and that with
    respect to k(q) is a. Giving the query's slot w = −1 and a = 0 covers both in one formula.

    `gram` is replaced by the gradient with respect to the distance in the kernel's exponent.
    """
    close = len(adjoint) - 1
    for line in range(close):
        known = splat(0)
        for inner in range(line):
            known = fma(load(factor, (line, inner)), load(adjoint, (inner,)), known)
        store(adjoint, (line,), (load(adjoint, (line,)) - known) * load(factor, (line, line)))
    substitute_back(factor, adjoint)
    store(ridge_weights, (close,), splat(-1))
    for first in range(close + 1):
        own_adjoint, own_weight = load(adjoint, (first,)), load(ridge_weights, (first,))
        for second in range(first):
            both = fma(
                own_adjoint, load(ridge_weights, (second,)), own_weight * load(adjoint, (second,))
            )
            grad_distance = both * load(gram, (first, second))
            store(gram, (first, second), grad_distance)
            store(gram, (second, first), grad_distance)
        store(gram, (first, first), splat(0))


@apart
def _through_kernel(
    slots: np.ndarray,
    n_axes: int,
    weights: np.ndarray,
    curvature: float,
    grad_distances: np.ndarray,
    ridge_weights: np.ndarray,
    adjoint: np.ndarray,
    grad_slots: np.ndarray,
    grad_weights: np.ndarray,
) -> float:
    """Backpropagate through K, to each slot's point and to the KERNEL and SLOPE weights.

    Returns the gradient with respect to log γ. A category's code cannot move, so on its axis only
    the weight has a gradient.
    """
    side, zero, grad_curvature = len(grad_distances), splat(0), splat(0)
    for axis in range(n_axes):
        grad_kernel = grad_slope = adjoint_u = weighted_u = zero
        is_code = weights[CAP, axis] == 1
        for slot in range(side):
            adjoint_u = fma(load(adjoint, (slot,)), load(slots, (slot, 1, axis)), adjoint_u)
            weighted_u += load(ridge_weights, (slot,)) * load(slots, (slot, 1, axis))
        for first in range(side):
            x, u = load(slots, (first, 0, axis)), load(slots, (first, 1, axis))
            grad_x = grad_square = zero
            if is_code:
                for second in range(first):
                    differ = abs(x - load(slots, (second, 0, axis)))
                    grad_x += if_less(zero, differ, load(grad_distances, (first, second)), zero)
                grad_kernel = fma(grad_x, splat(weights[KERNEL, axis]), grad_kernel)
                continue
            other_x = other_square = zero  # two sums each, to hide their latency
            for second in range(0, side, 2):
                few_turns()
                grad = load(grad_distances, (first, second))
                other = load(grad_distances, (first, second + 1))
                grad_x += signed(grad, x - load(slots, (second, 0, axis)))
                other_x += signed(other, x - load(slots, (second + 1, 0, axis)))
                grad_square = fma(grad, u - load(slots, (second, 1, axis)), grad_square)
                other_square = fma(other, u - load(slots, (second + 1, 1, axis)), other_square)
            grad_x, grad_square = grad_x + other_x, (grad_square + other_square) * splat(curvature)
            grad_u = grad_square + grad_square - load(adjoint, (first,)) * weighted_u
            grad_u -= load(ridge_weights, (first,)) * adjoint_u
            grad_kernel, grad_slope = fma(grad_x, x, grad_kernel), fma(grad_u, u, grad_slope)
            grad_curvature = fma(grad_square, u, grad_curvature)
            grad_point = fma(
                grad_x, splat(weights[KERNEL, axis]), grad_u * splat(weights[SLOPE, axis])
            )
            store(grad_slots, (first, 0, axis), grad_point)
        grad_weights[KERNEL, axis] += total(grad_kernel)
        grad_weights[SLOPE, axis] += total(grad_slope)
    return total(grad_curvature)


@apart
def _through_vote(
    points: np.ndarray,
    query: int,
    rows: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    grad_shares: np.ndarray,
    grad_centre: np.ndarray,
    offsets: np.ndarray,
    grad_points: np.ndarray,
    grad_weights: np.ndarray,
) -> None:
    """Backpropagate through the softmax and the centre, to the points and the VOTE weights.

    `grad_shares` comes without the shares' effect on the centre, which is added here. It is then
    replaced by the gradient with respect to the distances.
    """
    count, parts, zero = len(rows), offsets[-1], splat(0)
    for vector in range(len(offsets) - 1):
        axis, own = vector * LANES, offsets[vector]
        gather(points, rows, 0, axis, load(points, (query, 0, axis)), own)
        for entry in range(count):
            earlier = load(parts, (entry,)) if vector else zero
            store(parts, (entry,), fma(load(grad_centre, (axis,)), load(own, (entry,)), earlier))
    for entry in range(count, count + (-count) % LANES):
        store(parts, (entry,), zero)
        grad_shares[entry] = 0
    weighted = zero
    for entry in range(0, count, LANES):
        store(grad_shares, (entry,), load(grad_shares, (entry,)) + totals(parts, (entry,)))
        weighted = fma(load(shares, (entry,)), load(grad_shares, (entry,)), weighted)
    mean_grad = splat(total(weighted))
    for entry in range(0, count, LANES):
        grad_distance = load(shares, (entry,)) * (mean_grad - load(grad_shares, (entry,)))
        store(grad_shares, (entry,), grad_distance)
    for vector in range(len(offsets) - 1):
        axis = vector * LANES
        weight, cap = load(weights, (VOTE, axis)), load(weights, (CAP, axis))
        grad_weight, grad_query = load(grad_weights, (VOTE, axis)), load(grad_points, (query, axis))
        grad_mean = load(grad_centre, (axis,))
        for entry in range(count):
            grad_term, offset = weight * splat(grad_shares[entry]), load(offsets, (vector, entry))
            grad_weight = fma(grad_term, smaller(abs(offset), cap), grad_weight)
            grad_point = signed(grad_term, offset)
            grad_query -= grad_point
            grad_point, at = fma(splat(shares[entry]), grad_mean, grad_point), (rows[entry], axis)
            store(grad_points, at, load(grad_points, at) + grad_point)
        store(grad_weights, (VOTE, axis), grad_weight)
        store(grad_points, (query, axis), grad_query)


@inlined
def _dots(signals: Signals, line: int, vectors: np.ndarray) -> tuple[np.float32, np.float32]:
    """The dot products of one row's sparse signals with two dense vectors."""
    first = second = np.float32(0)
    for item in range(signals.starts[line], signals.starts[line + np.uint32(1)]):
        few_turns()
        first += signals.amounts[item] * vectors[0, signals.places[item]]
        second += signals.amounts[item] * vectors[1, signals.places[item]]
    return first, second


@kernel(_nrt=False)
def add_gradients(
    points: np.ndarray,
    lists: Shortlists,
    signals: Signals,
    weights: np.ndarray,
    settings: np.ndarray,
    n_axes: int,
    scratch: Scratch,
    grad_sums: np.ndarray,
    work: tuple[np.ndarray, np.ndarray, np.ndarray],
    grad_points: np.ndarray,
    grad_weights: np.ndarray,
    grad_settings: np.ndarray,
) -> None:
    """Add the gradients with respect to the points, and to the logs of the weights and settings.

    The queries are the first of the `points`, and their number is a multiple of LANES. `grad_sums`
    (queries, 2, signals) is the gradient with respect to the corrected vote and the vote. `work`
    has arrays shaped like one block of the scratch's `shares`, `ridge_weights` and `slots`.
    """
    (grad_shares, adjoint, grad_slots), close = work, scratch.noises.shape[1] - 1
    for block in range(len(grad_sums) // LANES):
        ridge_weights, noises = scratch.ridge_weights[block], scratch.noises[block]
        # Through S = V + wᵀ (t − V), to w and the shares. V keeps a factor of 1 − Σ w in S.
        for job in range(LANES):
            query = block * LANES + job
            lines = lists.lines[lists.starts[query] : lists.starts[query + 1]]
            chosen, shares = scratch.chosen[block, job], scratch.shares[block, job]
            via_corrected, via_vote = scratch.distances, grad_shares[job]
            grad_own = grad_sums[query]
            kept, mean_grad = np.float32(1), np.float32(0)
            for entry in range(len(lines)):
                via_corrected[entry], via_vote[entry] = _dots(signals, lines[entry], grad_own)
                mean_grad += shares[entry] * via_corrected[entry]
            for slot in range(close + 1):
                used = slot < chosen[close]
                adjoint[slot, job] = via_corrected[chosen[slot]] - mean_grad if used else 0
                kept -= ridge_weights[slot, job] if used else np.float32(0)
            for entry in range(len(lines)):
                via_vote[entry] += kept * via_corrected[entry]
        _through_solve(scratch.factor[block], ridge_weights, adjoint, scratch.gram[block])
        for slot in range(close):
            both = load(adjoint, (slot,)) * load(ridge_weights, (slot,))
            grad_settings[RIDGE] -= total(both * load(noises, (slot,)))
        for slot in range(close + 1):
            for axis in range(grad_slots.shape[2]):
                store(grad_slots, (slot, 0, axis), splat(0))
        grad_settings[CURVATURE] += _through_kernel(
            scratch.slots[block], n_axes, weights, settings[CURVATURE], scratch.gram[block],
            ridge_weights, adjoint, grad_slots, grad_weights,
        )  # fmt: skip
        turn(grad_slots, close + 1, 1)
        # From the slots back to the rows in them, and to the centre that they are measured from.
        for job in range(LANES):
            query = block * LANES + job
            rows = lists.rows[lists.starts[query] : lists.starts[query + 1]]
            chosen, grad_centre = scratch.chosen[block, job], scratch.centres[block, job]
            for axis in range(0, len(grad_centre), LANES):
                back = load(grad_slots, (close, 0, axis + job))
                store(grad_points, (query, axis), load(grad_points, (query, axis)) + back)
                for slot in range(chosen[close]):
                    row, grad_point = rows[chosen[slot]], load(grad_slots, (slot, 0, axis + job))
                    store(grad_points, (row, axis), load(grad_points, (row, axis)) + grad_point)
                    back += grad_point
                store(grad_centre, (axis,), splat(0) - back)
            _through_vote(
                points, query, rows, weights, scratch.shares[block, job], grad_shares[job],
                grad_centre, scratch.offsets, grad_points, grad_weights,
            )  # fmt: skip
