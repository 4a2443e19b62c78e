"""Carry a gradient on one member's votes back to its points and weights.

It reads the scratch space that `smooth` left, which must have a block for every sixteen queries.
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
    factor: np.ndarray, reliances: np.ndarray, fitted: np.ndarray, likeness: np.ndarray
) -> None:
    """`fitted` comes as the gradient on the reliances, and leaves solved against the kernel matrix.

    `likeness` leaves as the gradient on the distance between each two slots.
    """
    close = len(fitted) - 1
    for line in range(close):
        known = splat(0)
        for inner in range(line):
            known = fma(load(factor, (line, inner)), load(fitted, (inner,)), known)
        store(fitted, (line,), (load(fitted, (line,)) - known) * load(factor, (line, line)))
    substitute_back(factor, fitted)
    store(reliances, (close,), splat(-1))
    for first in range(close + 1):
        fit, reliance = load(fitted, (first,)), load(reliances, (first,))
        for second in range(first):
            both = fma(fit, load(reliances, (second,)), reliance * load(fitted, (second,)))
            pull = both * load(likeness, (first, second))
            store(likeness, (first, second), pull)
            store(likeness, (second, first), pull)
        store(likeness, (first, first), splat(0))


@apart
def _through_kernel(
    slots: np.ndarray,
    n_axes: int,
    weights: np.ndarray,
    curvature: float,
    pulls: np.ndarray,
    reliances: np.ndarray,
    fitted: np.ndarray,
    moves: np.ndarray,
    on_weights: np.ndarray,
) -> float:
    """Fill `moves` with the gradient on each slot's point. Returns that on the curvature."""
    side, zero, on_curvature = len(pulls), splat(0), splat(0)
    for axis in range(n_axes):
        on_kernel = on_slope = along_fit = along_reliance = zero
        is_code = weights[CAP, axis] == 1
        for slot in range(side):
            along_fit = fma(load(fitted, (slot,)), load(slots, (slot, 1, axis)), along_fit)
            along_reliance += load(reliances, (slot,)) * load(slots, (slot, 1, axis))
        for first in range(side):
            x, u = load(slots, (first, 0, axis)), load(slots, (first, 1, axis))
            on_x = bent = zero
            if is_code:
                for second in range(first):
                    differ = abs(x - load(slots, (second, 0, axis)))
                    on_x += if_less(zero, differ, load(pulls, (first, second)), zero)
                on_kernel = fma(on_x, splat(weights[KERNEL, axis]), on_kernel)
                continue
            other_x = other_bent = zero  # two sums each, to hide their latency
            for second in range(0, side, 2):
                few_turns()
                pull, other = load(pulls, (first, second)), load(pulls, (first, second + 1))
                on_x += signed(pull, x - load(slots, (second, 0, axis)))
                other_x += signed(other, x - load(slots, (second + 1, 0, axis)))
                bent = fma(pull, u - load(slots, (second, 1, axis)), bent)
                other_bent = fma(other, u - load(slots, (second + 1, 1, axis)), other_bent)
            on_x, bent = on_x + other_x, (bent + other_bent) * splat(curvature)
            on_u = bent + bent - load(fitted, (first,)) * along_reliance
            on_u -= load(reliances, (first,)) * along_fit
            on_kernel, on_slope = fma(on_x, x, on_kernel), fma(on_u, u, on_slope)
            on_curvature = fma(bent, u, on_curvature)
            move = fma(on_x, splat(weights[KERNEL, axis]), on_u * splat(weights[SLOPE, axis]))
            store(moves, (first, 0, axis), move)
        on_weights[KERNEL, axis] += total(on_kernel)
        on_weights[SLOPE, axis] += total(on_slope)
    return total(on_curvature)


@apart
def _through_vote(
    points: np.ndarray,
    query: int,
    rows: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    pulls: np.ndarray,
    on_centre: np.ndarray,
    offsets: np.ndarray,
    on_points: np.ndarray,
    on_weights: np.ndarray,
) -> None:
    """`pulls` comes as the gradient on the shares, but for their part in the centre."""
    count, parts, zero = len(rows), offsets[-1], splat(0)
    for vector in range(len(offsets) - 1):
        axis, own = vector * LANES, offsets[vector]
        gather(points, rows, 0, axis, load(points, (query, 0, axis)), own)
        for entry in range(count):
            earlier = load(parts, (entry,)) if vector else zero
            store(parts, (entry,), fma(load(on_centre, (axis,)), load(own, (entry,)), earlier))
    for entry in range(count, count + (-count) % LANES):
        store(parts, (entry,), zero)
        pulls[entry] = 0
    weighted = zero
    for entry in range(0, count, LANES):
        store(pulls, (entry,), load(pulls, (entry,)) + totals(parts, (entry,)))
        weighted = fma(load(shares, (entry,)), load(pulls, (entry,)), weighted)
    usual = splat(total(weighted))
    for entry in range(0, count, LANES):
        store(pulls, (entry,), load(shares, (entry,)) * (usual - load(pulls, (entry,))))
    for vector in range(len(offsets) - 1):
        axis = vector * LANES
        weight, cap = load(weights, (VOTE, axis)), load(weights, (CAP, axis))
        on_weight, on_query = load(on_weights, (VOTE, axis)), load(on_points, (query, axis))
        on_mean = load(on_centre, (axis,))
        for entry in range(count):
            pull, offset = weight * splat(pulls[entry]), load(offsets, (vector, entry))
            on_weight, move = fma(pull, smaller(abs(offset), cap), on_weight), signed(pull, offset)
            on_query -= move
            move, at = fma(splat(shares[entry]), on_mean, move), (rows[entry], axis)
            store(on_points, at, load(on_points, at) + move)
        store(on_weights, (VOTE, axis), on_weight)
        store(on_points, (query, axis), on_query)


@inlined
def _dots(signals: Signals, line: int, vectors: np.ndarray) -> tuple[np.float32, np.float32]:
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
    on_sums: np.ndarray,
    work: tuple[np.ndarray, np.ndarray, np.ndarray],
    on_points: np.ndarray,
    on_weights: np.ndarray,
    on_settings: np.ndarray,
) -> None:
    """Add the gradients on the points, and on the logarithms of the weights and the settings.

    The queries are the first of the points, and fill whole blocks. `on_sums` is (queries, 2,
    signals). `work` is shaped like one block of the scratch's shares, reliances and slots.
    """
    (pulls, fitted, moves), close = work, scratch.noises.shape[1] - 1
    for block in range(len(on_sums) // LANES):
        reliances, noises = scratch.reliances[block], scratch.noises[block]
        for job in range(LANES):
            query = block * LANES + job
            lines = lists.lines[lists.starts[query] : lists.starts[query + 1]]
            chosen, shares = scratch.chosen[block, job], scratch.shares[block, job]
            on_corrected, on_bare, on_own = scratch.distances, pulls[job], on_sums[query]
            kept, usual = np.float32(1), np.float32(0)
            for entry in range(len(lines)):
                on_corrected[entry], on_bare[entry] = _dots(signals, lines[entry], on_own)
                usual += shares[entry] * on_corrected[entry]
            for slot in range(close + 1):
                used = slot < chosen[close]
                fitted[slot, job] = on_corrected[chosen[slot]] - usual if used else 0
                kept -= reliances[slot, job] if used else np.float32(0)
            for entry in range(len(lines)):
                on_bare[entry] += kept * on_corrected[entry]
        _through_solve(scratch.factor[block], reliances, fitted, scratch.likeness[block])
        for slot in range(close):
            both = load(fitted, (slot,)) * load(reliances, (slot,))
            on_settings[RIDGE] -= total(both * load(noises, (slot,)))
        for slot in range(close + 1):
            for axis in range(moves.shape[2]):
                store(moves, (slot, 0, axis), splat(0))
        on_settings[CURVATURE] += _through_kernel(
            scratch.slots[block], n_axes, weights, settings[CURVATURE], scratch.likeness[block],
            reliances, fitted, moves, on_weights,
        )  # fmt: skip
        turn(moves, close + 1, 1)
        for job in range(LANES):
            query = block * LANES + job
            rows = lists.rows[lists.starts[query] : lists.starts[query + 1]]
            chosen, on_centre = scratch.chosen[block, job], scratch.centres[block, job]
            for axis in range(0, len(on_centre), LANES):
                back = load(moves, (close, 0, axis + job))
                store(on_points, (query, axis), load(on_points, (query, axis)) + back)
                for slot in range(chosen[close]):
                    row, move = rows[chosen[slot]], load(moves, (slot, 0, axis + job))
                    store(on_points, (row, axis), load(on_points, (row, axis)) + move)
                    back += move
                store(on_centre, (axis,), splat(0) - back)
            _through_vote(
                points, query, rows, weights, scratch.shares[block, job], pulls[job], on_centre,
                scratch.offsets, on_points, on_weights,
            )  # fmt: skip
