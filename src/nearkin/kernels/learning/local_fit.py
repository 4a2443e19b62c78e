"""Predict from a query's neighbours: a softmax vote, corrected by kernel ridge regression.

For a query q, and any signal t of its neighbours such as their targets:

    sᵢ ∝ mᵢ exp(−d(q, i))                    each neighbour's share of the vote
    V = Σᵢ sᵢ tᵢ                             the vote
    w = (K + Λ)⁻¹ k(q)                       the kernel ridge weights
    S = V + wᵀ (t − V)                       the corrected vote
    K(a, b) = exp(−d′(a, b) − γ ‖uₐ − uᵦ‖²) + uₐ · uᵦ

The mass mᵢ is how many rows a neighbour counts for. The distances d and d′ are weighted sums of
absolute differences, each under its own weights. u is a row's offset from the neighbours' mean,
under a third set of weights, so the last term of K fits a local linear slope.

The regression uses only the closest few neighbours. K is their Gram matrix, k(q) is the kernel
between them and the query, and Λ is diagonal with λ / mᵢ. The system is solved by a Cholesky
factorisation. As w does not depend on t, one solve serves any number of signals.

The layout in memory follows the SIMD lanes. A *job* is one query under one member of the ensemble,
and an *entry* is one neighbour in a query's shortlist. The vote takes one job at a time, with the
axes across the lanes. The regressions are too small to vectorise one by one, so a *block* of
sixteen jobs is solved together, one in each lane. The closest neighbours and then the query each
take a *slot*, which is a row of the Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.jit.intrinsics import few_turns
from nearkin.kernels.learning.float_lanes import (
    LANES,
    Lanes,
    aligned_zeros,
    decay,
    fma,
    if_less,
    inlined,
    least,
    load,
    padded,
    root,
    smaller,
    splat,
    store,
    total,
    totals,
    transpose,
)

# The lines of a member's `weights`: each axis's weight in d, in d′ and in u, and the cap on its
# absolute difference. A cap of 1 turns a difference of category codes into a mismatch.
VOTE, KERNEL, SLOPE, CAP = range(4)
RIDGE, CURVATURE = range(2)  # the positions of λ and γ in a member's `settings`
DOUBTED = 1  # the signal whose predictive variance is computed
TILE = 4  # lines worked on together, to hide the latency of each sum
# For padding: the distance of an unused entry, and the noise and residual of an unused slot.
_FAR, _IGNORED, _NONE = np.float32(1e30), np.float32(1e8), np.float32(0)

apart = subroutine(_nrt=False)  # compiled as a function of its own, unlike `inlined`


class Shortlists(NamedTuple):
    """The neighbours of a batch of queries. Query i has the entries `starts[i]:starts[i + 1]`."""

    starts: np.ndarray
    rows: np.ndarray  # each entry's row in the points
    lines: np.ndarray  # each entry's row in the signals
    masses: np.ndarray  # followed by LANES items of padding, for the last vector load


class Signals(NamedTuple):
    """The quantities that are voted on, as the arrays of a CSR matrix of rows by signals."""

    starts: np.ndarray
    places: np.ndarray
    amounts: np.ndarray


class Scratch(NamedTuple):
    """The work arrays of `smooth`.

    Prediction reuses a single block. Learning has a block for every sixteen jobs, so that the
    intermediate results are still there for the backward pass in `local_gradient`.
    """

    shares: np.ndarray  # (blocks, job, entry)
    chosen: np.ndarray  # (blocks, job, slot): the entry in each slot; the last holds their count
    centres: np.ndarray  # (blocks, job, axis): the neighbours' mean offset from the query
    slots: np.ndarray  # (blocks, slot, 2, axis, job): the points as scaled for d′, and as u
    gram: np.ndarray  # (blocks, slot, slot, job): the exponential term of K
    factor: np.ndarray  # (blocks, slot, slot, job): the Cholesky factor; see `_decompose`
    noises: np.ndarray  # (blocks, slot, job): the diagonal of Λ; the last slot holds γ
    ridge_weights: np.ndarray  # (blocks, slot, job): w
    residuals: np.ndarray  # (job, vector, slot, signal): t − V
    offsets: np.ndarray  # (vector, entry, axis); from the query; the last vector is work space
    dense_signals: np.ndarray  # (vector, entry, signal): one shortlist's signals
    distances: np.ndarray  # (entry)

    @classmethod
    def of(
        cls, n_blocks: int, n_entries: int, n_close: int, width: int, n_signals: int
    ) -> "Scratch":
        """Allocate for regressions on `n_close` neighbours. `n_close + 1` is a multiple of TILE."""
        side, entries, vectors = n_close + 1, padded(n_entries + 1), padded(n_signals) // LANES
        return cls(
            aligned_zeros(n_blocks, LANES, entries),
            np.zeros((n_blocks, LANES, side), np.uint32),
            aligned_zeros(n_blocks, LANES, width),
            aligned_zeros(n_blocks, side + 1, 2, width, LANES),
            aligned_zeros(n_blocks, side, side, LANES),
            aligned_zeros(n_blocks, side + TILE, side + 1, LANES),
            aligned_zeros(n_blocks, side, LANES),
            aligned_zeros(n_blocks, side, LANES),
            aligned_zeros(LANES, vectors, side, LANES),
            aligned_zeros(width // LANES + 1, entries, LANES),
            aligned_zeros(vectors, entries, LANES),
            aligned_zeros(entries),
        )


@apart
def spread_out(signals: Signals, lines: np.ndarray, dense_signals: np.ndarray) -> None:
    """Copy a shortlist's sparse signals into `dense_signals`."""
    for vector in range(len(dense_signals)):
        for entry in range(len(lines) + (-len(lines)) % LANES):
            store(dense_signals, (vector, entry), splat(0))
    for entry in range(len(lines)):
        for item in range(
            signals.starts[lines[entry]], signals.starts[lines[entry] + np.uint32(1)]
        ):
            few_turns()
            place, lanes = signals.places[item], np.uint32(LANES)
            dense_signals[place // lanes, entry, place % lanes] = signals.amounts[item]


@inlined
def gather(
    points: np.ndarray, rows: np.ndarray, member: int, axis: int, query: Lanes, offsets: np.ndarray
) -> None:
    """Store each row's offset from the query, on the sixteen axes from `axis` on."""
    for entry in range(len(rows)):
        store(offsets, (entry,), load(points, (rows[entry], member, axis)) - query)


@inlined
def _mean(vectors: np.ndarray, shares: np.ndarray, count: int) -> Lanes:
    """The weighted mean of vectors. Past `count`, the shares must be 0 and the vectors finite."""
    even = odd = splat(0)
    for entry in range(0, count, 2):
        even = fma(splat(shares[np.uint64(entry)]), load(vectors, (entry,)), even)
        odd = fma(splat(shares[np.uint64(entry + 1)]), load(vectors, (entry + 1,)), odd)
    return even + odd


@apart
def _vote(
    points: np.ndarray,
    member: int,
    query: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    masses: np.ndarray,
    offsets: np.ndarray,
    distances: np.ndarray,
    shares: np.ndarray,
    centre: np.ndarray,
) -> tuple[float, float]:
    """Compute the neighbours' `offsets`, `distances`, softmax `shares` and weighted `centre`.

    Returns the least and the greatest distance.
    """
    count, parts, zero, far = len(rows), offsets[-1], splat(0), splat(_FAR)
    for vector in range(len(offsets) - 1):
        axis, own = vector * LANES, offsets[vector]
        gather(points, rows, member, axis, load(query, (axis,)), own)
        weight, cap = load(weights, (VOTE, axis)), load(weights, (CAP, axis))
        for entry in range(count):
            earlier = load(parts, (entry,)) if vector else zero
            store(parts, (entry,), fma(weight, smaller(abs(load(own, (entry,))), cap), earlier))
    for entry in range(count, count + (-count) % LANES):
        store(parts, (entry,), far)
    lows, highs = far, zero
    for entry in range(0, count, LANES):
        distance = totals(parts, (entry,))
        store(distances, (entry,), distance)
        lows = smaller(lows, distance)
        highs = smaller(highs, if_less(distance, far, zero - distance, zero))
    nearest, sums = least(lows), zero
    for entry in range(0, count, LANES):
        distance = load(distances, (entry,))
        share = load(masses, (entry,)) * decay(distance - splat(nearest))
        store(shares, (entry,), if_less(distance, far, share, zero))
        sums += load(shares, (entry,))
    scale = splat(1 / total(sums))
    for entry in range(0, count, LANES):
        store(shares, (entry,), load(shares, (entry,)) * scale)
    for vector in range(len(offsets) - 1):
        store(centre, (vector * LANES,), _mean(offsets[vector], shares, count))
    return nearest, -least(highs)


@apart
def _choose(
    distances: np.ndarray, count: int, low: np.float32, high: np.float32, chosen: np.ndarray
) -> np.int64:
    """List the closest entries in `chosen`, and return how many there are.

    Bisection finds a distance below which they just fit the slots. Entries that tie for the last
    slot are all left out, so that the order of the rows does not matter.
    """
    room = len(chosen) - 1
    if count <= room:
        low = _FAR
    high = high * np.float32(1.001)
    middle = (low + high) * np.float32(0.5)
    while low < middle < high:
        below = splat(0)
        for entry in range(0, count, LANES):
            few_turns()
            below += if_less(load(distances, (entry,)), splat(middle), splat(1), splat(0))
        found = total(below)
        low, high = middle if found <= room else low, middle if found >= room else high
        middle = (low + high) * np.float32(0.5)
    taken = np.uint64(0)
    for entry in range(count):
        chosen[taken] = entry
        taken += np.uint64(distances[entry] < low)
    chosen[room] = taken
    return np.int64(taken)


@apart
def _seat(
    offsets: np.ndarray,
    chosen: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    job: int,
    slots: np.ndarray,
) -> None:
    """Write one job's centred and scaled points into its slots.

    The chosen neighbours come first, then the query, and then a slot that holds the scaled caps.
    """
    close = len(chosen) - 1
    for vector in range(len(offsets) - 1):
        axis = vector * LANES
        scale, slope = load(weights, (KERNEL, axis)), load(weights, (SLOPE, axis))
        mean = load(centre, (axis,))
        for slot in range(close + 1):
            used = slot < chosen[close]
            offset = (load(offsets, (vector, chosen[slot])) if used else splat(0)) - mean
            store(slots, (slot, 0, axis + job), offset * scale)
            store(slots, (slot, 1, axis + job), offset * slope)
        store(slots, (close + 1, 0, axis + job), load(weights, (CAP, axis)) * scale)


@apart
def turn(slots: np.ndarray, count: int, kinds: int) -> None:
    """Transpose each slot between the layouts (job, axis) and (axis, job)."""
    for slot in range(count):
        for kind in range(kinds):
            for axis in range(0, slots.shape[2], LANES):
                few_turns()
                transpose(slots, (slot, kind, axis))


@apart
def _compare(
    slots: np.ndarray,
    n_axes: int,
    curvature: np.ndarray,
    gram: np.ndarray,
    factor: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Compute the lower triangle of the Gram matrix of the slots.

    `factor` gets K, and `gram` only its exponential term. `squares` is work space for each ‖u‖².
    """
    side, gamma = len(gram), load(curvature, (0,))
    for slot in range(side):
        square = splat(0)
        for axis in range(n_axes):
            square = fma(load(slots, (slot, 1, axis)), load(slots, (slot, 1, axis)), square)
        store(squares, (slot,), square)
    for first in range(0, side, TILE):
        for second in range(first + TILE):
            d0 = d1 = d2 = d3 = p0 = p1 = p2 = p3 = splat(0)
            for axis in range(n_axes):
                few_turns()
                x, u = load(slots, (second, 0, axis)), load(slots, (second, 1, axis))
                cap = load(slots, (side, 0, axis))
                d0 += smaller(abs(load(slots, (first, 0, axis)) - x), cap)
                d1 += smaller(abs(load(slots, (first + 1, 0, axis)) - x), cap)
                d2 += smaller(abs(load(slots, (first + 2, 0, axis)) - x), cap)
                d3 += smaller(abs(load(slots, (first + 3, 0, axis)) - x), cap)
                p0 = fma(load(slots, (first, 1, axis)), u, p0)
                p1 = fma(load(slots, (first + 1, 1, axis)), u, p1)
                p2 = fma(load(slots, (first + 2, 1, axis)), u, p2)
                p3 = fma(load(slots, (first + 3, 1, axis)), u, p3)
            distances, products = (d0, d1, d2, d3), (p0, p1, p2, p3)
            for line in range(TILE):
                pair, product = (first + line, second), products[line]
                square = load(squares, (first + line,)) + load(squares, (second,))
                similarity = decay(fma(gamma, abs(square - product - product), distances[line]))
                store(gram, pair, similarity)
                store(factor, pair, similarity + product)


@apart
def _decompose(factor: np.ndarray, noises: np.ndarray) -> None:
    """Replace K in `factor` by the Cholesky factor L of K + Λ, with reciprocals on its diagonal.

    The two lines below the neighbours' square hold k(q) and the residuals r of the signal DOUBTED.
    The same loop turns them into L⁻¹ k(q) and L⁻¹ r, which saves two forward substitutions.
    """
    close = len(noises) - 1
    for column in range(close):
        own = fma(load(factor, (column, column)), splat(1 + 1e-4), load(noises, (column,)))
        store(factor, (column, column), own)  # the jitter of 1e-4 outweighs float32's rounding
        scale = splat(0)
        for line in range(column, close + 2, TILE):
            s0 = s1 = s2 = s3 = splat(0)
            for inner in range(column):
                few_turns()
                known = load(factor, (column, inner))
                s0 = fma(load(factor, (line, inner)), known, s0)
                s1 = fma(load(factor, (line + 1, inner)), known, s1)
                s2 = fma(load(factor, (line + 2, inner)), known, s2)
                s3 = fma(load(factor, (line + 3, inner)), known, s3)
            if line == column:
                floor = own * splat(5e-5)
                scale = splat(1) / root(if_less(own - s0, floor, floor, own - s0))
            store(factor, (line, column), (load(factor, (line, column)) - s0) * scale)
            store(factor, (line + 1, column), (load(factor, (line + 1, column)) - s1) * scale)
            store(factor, (line + 2, column), (load(factor, (line + 2, column)) - s2) * scale)
            store(factor, (line + 3, column), (load(factor, (line + 3, column)) - s3) * scale)
        store(factor, (column, column), scale)


@apart
def substitute_back(factor: np.ndarray, vector: np.ndarray) -> None:
    """Solve Lᵀ x = `vector` in place, for the Cholesky factor from `_decompose`."""
    for line in range(len(vector) - 2, -1, -1):
        known = load(vector, (line,)) * load(factor, (line, line))
        store(vector, (line,), known)
        for inner in range(line):
            store(vector, (inner,), load(vector, (inner,)) - load(factor, (line, inner)) * known)


@kernel(_nrt=False)
def share_places(
    starts: np.ndarray,
    distances: np.ndarray,
    sizes: np.ndarray,
    lines: np.ndarray,
    weights: np.ndarray,
    places: int,
    tie: float,
    masses: np.ndarray,
) -> None:
    """Compute each entry's mass in a vote of `places` rows.

    An entry stands for `sizes` identical rows, and its mass is their number times their weight.
    Entries that tie for the last places share them in proportion. Within a shortlist, the weights
    are scaled to a mean of 1.
    """
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        if start == stop:
            continue
        edge, ahead, tied, weight = distances[stop - 1] * (1 - 2 * tie), 0, 0, 0.0
        for entry in range(start, stop):
            ahead += sizes[entry] * (distances[entry] < edge)
            tied += sizes[entry] * (distances[entry] >= edge)
        part = min(1.0, max(places - ahead, 1) / tied)
        for entry in range(start, stop):
            weight += (
                sizes[entry] * weights[lines[entry]] * (1 if distances[entry] < edge else part)
            )
        scale = (ahead + part * tied) / weight
        for entry in range(start, stop):
            mass = sizes[entry] * weights[lines[entry]] * (1 if distances[entry] < edge else part)
            masses[entry] = max(mass * scale, 1e-6)


@kernel(_nrt=False)
def smooth(
    points: np.ndarray,
    queries: np.ndarray,
    lists: Shortlists,
    signals: Signals,
    weights: np.ndarray,
    settings: np.ndarray,
    n_axes: int,
    scratch: Scratch,
    sums: np.ndarray,
    variances: np.ndarray,
    mean_shares: np.ndarray,
) -> None:
    """Fill `sums` (queries, members, 2, signals) with the corrected vote S and the vote V.

    `points` and `queries` are (rows, members, axes). Axes and signals are padded to whole vectors.
    If `mean_shares` is not empty, it gets each entry's share, averaged over the members.

    `variances` (queries, members) gets the predictive variance of the signal DOUBTED. It reads the
    regression as a Gaussian process, whose scale is estimated from the n residuals r = t − V:

        (K(q, q) − k(q)ᵀ (K + Λ)⁻¹ k(q) + λ) · rᵀ (K + Λ)⁻¹ r / n
    """
    members, close = len(weights), scratch.noises.shape[1] - 1
    n_jobs = len(queries) * members
    for first in range(0, n_jobs, LANES):
        block, jobs = first // LANES % len(scratch.shares), min(LANES, n_jobs - first)
        slots, factor = scratch.slots[block], scratch.factor[block]
        noises, ridge_weights = scratch.noises[block], scratch.ridge_weights[block]
        # Vote, and set up each job's regression.
        for job in range(jobs):
            query, member = divmod(first + job, members)
            start, stop = lists.starts[query], lists.starts[query + 1]
            shares, centre = scratch.shares[block, job], scratch.centres[block, job]
            chosen, residuals = scratch.chosen[block, job], scratch.residuals[job]
            masses = lists.masses[start:]
            if member == 0:
                spread_out(signals, lists.lines[start:stop], scratch.dense_signals)
            low, high = _vote(
                points, member, queries[query, member], weights[member], lists.rows[start:stop],
                masses, scratch.offsets, scratch.distances, shares, centre,
            )  # fmt: skip
            taken = _choose(scratch.distances, stop - start, low, high, chosen)
            _seat(scratch.offsets, chosen, centre, weights[member], job, slots)
            for vector in range(len(scratch.dense_signals)):
                dense_signals = scratch.dense_signals[vector]
                vote = _mean(dense_signals, shares, stop - start)
                store(sums, (query, member, 1, vector * LANES), vote)
                for slot in range(taken):
                    store(residuals, (vector, slot), load(dense_signals, (chosen[slot],)) - vote)
            for entry in range(stop - start if len(mean_shares) else 0):
                mean_shares[start + entry] += shares[entry] / members
            ridge, lane = settings[member, RIDGE], np.uint64(job)
            for slot in range(close):
                noises[slot, lane] = ridge / masses[chosen[slot]] if slot < taken else _IGNORED
                factor[-TILE, slot, lane] = residuals[0, slot, DOUBTED] if slot < taken else _NONE
            noises[close, job] = settings[member, CURVATURE]
        # Solve the block's regressions together.
        turn(slots, close + 2, 2)
        _compare(slots, n_axes, noises[close], scratch.gram[block], factor, ridge_weights)
        _decompose(factor, noises)
        explained = chi_square = splat(0)
        for slot in range(close):
            solved, residual = load(factor, (close, slot)), load(factor, (close + 1, slot))
            explained = fma(solved, solved, explained)
            chi_square = fma(residual, residual, chi_square)
            store(ridge_weights, (slot,), solved)
        store(factor, (close, close), abs(load(factor, (close, close)) - explained))
        store(factor, (close + 1, close), chi_square)
        substitute_back(factor, ridge_weights)
        # Correct each job's vote.
        for job in range(jobs):
            query, member = divmod(first + job, members)
            taken, lane = scratch.chosen[block, job, close], np.uint64(job)
            for vector in range(len(scratch.dense_signals)):
                corrected = load(sums, (query, member, 1, vector * LANES))
                for slot in range(taken):
                    residual = load(scratch.residuals, (job, vector, slot))
                    corrected = fma(splat(ridge_weights[slot, lane]), residual, corrected)
                store(sums, (query, member, 0, vector * LANES), corrected)
            variance = factor[close, close, job] + settings[member, RIDGE]
            variances[query, member] = variance * factor[close + 1, close, job] / max(taken, 1)
