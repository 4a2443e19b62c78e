"""The soft vote of a query's shortlist, and its correction by a fit among the closest rows.

A row's share of the vote falls as exp(-distance). The correction is a kernel ridge fit to what the
closest rows differ from the vote by, read off at the query; docs/auto.md has the formulas. Both are
linear in the rows' signals, so one solve serves any number of them.

A job is one query under one member. Its vote runs along the axes. The fits of sixteen jobs then
run side by side, one in each lane, where the closest rows and the query each have a slot.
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

VOTE, KERNEL, SLOPE, CAP = range(4)  # an axis's three weights, and the most that it can differ by
RIDGE, CURVATURE = range(2)
DOUBTED = 1
TILE = 4  # lines worked on together, to hide the latency of each sum
_FAR, _IGNORED, _NONE = np.float32(1e30), np.float32(1e8), np.float32(0)

apart = subroutine(_nrt=False)


class Shortlists(NamedTuple):
    """Query i has the entries `starts[i]:starts[i + 1]`. `masses` has LANES spare items."""

    starts: np.ndarray
    rows: np.ndarray  # of the points
    lines: np.ndarray  # of the signals
    masses: np.ndarray


class Signals(NamedTuple):
    """What is voted on, as a CSR matrix. Doubts are about the signal `DOUBTED`."""

    starts: np.ndarray
    places: np.ndarray
    amounts: np.ndarray


class Scratch(NamedTuple):
    """Room for blocks of LANES jobs. With a block for every job, it keeps what gradients need."""

    shares: np.ndarray  # (blocks, job, entry)
    chosen: np.ndarray  # (blocks, job, slot): the entry in each slot; the last holds their count
    centres: np.ndarray  # (blocks, job, axis): the voters' mean offset from the query
    slots: np.ndarray  # (blocks, slot, 2, axis, job): scaled for the kernel, and for the slopes
    likeness: np.ndarray  # (blocks, slot, slot, job)
    factor: np.ndarray  # (blocks, slot, slot, job): Cholesky's, with reciprocals on the diagonal
    noises: np.ndarray  # (blocks, slot, job)
    reliances: np.ndarray  # (blocks, slot, job)
    misses: np.ndarray  # (job, vector, slot, signal): each slot's signals less the vote
    offsets: np.ndarray  # (vector, entry, axis); the last vector holds parts of distances
    spread: np.ndarray  # (vector, entry, signal): one shortlist's signals
    distances: np.ndarray  # (entry)

    @classmethod
    def of(
        cls, n_blocks: int, n_entries: int, n_close: int, width: int, n_signals: int
    ) -> "Scratch":
        """`n_close` rows and the query must fill whole tiles."""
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
def spread_out(signals: Signals, lines: np.ndarray, spread: np.ndarray) -> None:
    """The signals of a shortlist, as dense vectors."""
    for vector in range(len(spread)):
        for entry in range(len(lines) + (-len(lines)) % LANES):
            store(spread, (vector, entry), splat(0))
    for entry in range(len(lines)):
        for item in range(
            signals.starts[lines[entry]], signals.starts[lines[entry] + np.uint32(1)]
        ):
            few_turns()
            place = signals.places[item]
            spread[place // np.uint32(LANES), entry, place % np.uint32(LANES)] = signals.amounts[
                item
            ]


@inlined
def gather(
    points: np.ndarray, rows: np.ndarray, member: int, axis: int, query: Lanes, offsets: np.ndarray
) -> None:
    """One vector of each row's offset from the query."""
    for entry in range(len(rows)):
        store(offsets, (entry,), load(points, (rows[entry], member, axis)) - query)


@inlined
def _mean(vectors: np.ndarray, shares: np.ndarray, count: int) -> Lanes:
    """Past `count`, the shares must be 0 and the vectors finite."""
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
    """Fill the last four arrays. Returns the range of the distances."""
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
    """Fill the slots with the closest entries. Those that tie at the edge all stay out."""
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
    """The chosen rows take the first slots, then the query, and after it come the caps."""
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
    """From a line of axes per job to a line of jobs per axis, or back."""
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
    likeness: np.ndarray,
    factor: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Fill the lower triangles: `likeness`, and `factor` with that plus the slopes' products."""
    side, bend = len(likeness), load(curvature, (0,))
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
                alike = decay(fma(bend, abs(square - product - product), distances[line]))
                store(likeness, pair, alike)
                store(factor, pair, alike + product)


@apart
def _decompose(factor: np.ndarray, noises: np.ndarray) -> None:
    """Factor the rows' square. The lines below it come out substituted forward."""
    close = len(noises) - 1
    for column in range(close):
        own = fma(load(factor, (column, column)), splat(1 + 1e-4), load(noises, (column,)))
        store(factor, (column, column), own)  # the margin is above float32's rounding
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
    """Fill each entry's mass: its rows times their weight, less where it ties for the last places.

    Weights count relative to each other within a shortlist.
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
    doubts: np.ndarray,
    mean_shares: np.ndarray,
) -> None:
    """Fill `sums` (queries, members, 2, signals) with the corrected and the bare vote.

    `points` and `queries` are (rows, members, axes). Axes and signals fill whole vectors.
    `doubts` (queries, members) gets the variance of the doubted signal at the query, reading the
    fit as a Gaussian process. If `mean_shares` is not empty, it gets each entry's mean share.
    """
    members, close = len(weights), scratch.noises.shape[1] - 1
    n_jobs = len(queries) * members
    for first in range(0, n_jobs, LANES):
        block, jobs = first // LANES % len(scratch.shares), min(LANES, n_jobs - first)
        slots, factor = scratch.slots[block], scratch.factor[block]
        noises, reliances = scratch.noises[block], scratch.reliances[block]
        for job in range(jobs):
            query, member = divmod(first + job, members)
            start, stop = lists.starts[query], lists.starts[query + 1]
            shares, centre = scratch.shares[block, job], scratch.centres[block, job]
            chosen, masses, misses = (
                scratch.chosen[block, job],
                lists.masses[start:],
                scratch.misses[job],
            )
            if member == 0:
                spread_out(signals, lists.lines[start:stop], scratch.spread)
            low, high = _vote(
                points, member, queries[query, member], weights[member], lists.rows[start:stop],
                masses, scratch.offsets, scratch.distances, shares, centre,
            )  # fmt: skip
            taken = _choose(scratch.distances, stop - start, low, high, chosen)
            _seat(scratch.offsets, chosen, centre, weights[member], job, slots)
            for vector in range(len(scratch.spread)):
                spread = scratch.spread[vector]
                vote = _mean(spread, shares, stop - start)
                store(sums, (query, member, 1, vector * LANES), vote)
                for slot in range(taken):
                    store(misses, (vector, slot), load(spread, (chosen[slot],)) - vote)
            for entry in range(stop - start if len(mean_shares) else 0):
                mean_shares[start + entry] += shares[entry] / members
            ridge, lane = settings[member, RIDGE], np.uint64(job)
            for slot in range(close):
                noises[slot, lane] = ridge / masses[chosen[slot]] if slot < taken else _IGNORED
                factor[-TILE, slot, lane] = misses[0, slot, DOUBTED] if slot < taken else _NONE
            noises[close, job] = settings[member, CURVATURE]
        turn(slots, close + 2, 2)
        _compare(slots, n_axes, noises[close], scratch.likeness[block], factor, reliances)
        _decompose(factor, noises)
        explained = surprise = splat(0)
        for slot in range(close):
            solved, miss = load(factor, (close, slot)), load(factor, (close + 1, slot))
            explained, surprise = fma(solved, solved, explained), fma(miss, miss, surprise)
            store(reliances, (slot,), solved)
        store(factor, (close, close), abs(load(factor, (close, close)) - explained))
        store(factor, (close + 1, close), surprise)
        substitute_back(factor, reliances)
        for job in range(jobs):
            query, member = divmod(first + job, members)
            taken, lane = scratch.chosen[block, job, close], np.uint64(job)
            for vector in range(len(scratch.spread)):
                corrected = load(sums, (query, member, 1, vector * LANES))
                for slot in range(taken):
                    miss = load(scratch.misses, (job, vector, slot))
                    corrected = fma(splat(reliances[slot, lane]), miss, corrected)
                store(sums, (query, member, 0, vector * LANES), corrected)
            variance = factor[close, close, job] + settings[member, RIDGE]
            doubts[query, member] = variance * factor[close + 1, close, job] / max(taken, 1)
