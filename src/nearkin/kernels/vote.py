"""Tally the vote of each query's neighbours, for one k or for many in a single pass.

A query keeps two running sums: over the entries nearer than the k-th distance, and over those and
the entries tied with it. The vote for k is a blend of the two, and the sums for one k lead on to
those for the next, in the order of addition that a lone k would use: both give the same bits.
A column gets a slot in the sums when it first receives something, so a thousand classes cost no
more than two.
"""

import math

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine
from nearkin.kernels.search.collector import TIE

# The weightings from GAUSSIAN on depend on the k-th distance, so each k starts their tally afresh.
UNIFORM, DISTANCE, DISTANCE_SQUARED, GIVEN, GAUSSIAN, TRIANGULAR = range(6)

_NEAR, _ALL, _VOTE = range(3)
_COLUMN, _SLOT = range(2)


@subroutine
def _strength(weighting: int, distance: float, nearest: float, reach: float, places: int) -> float:
    """The weight of a distance. Only ratios of distances enter, so nothing can overflow."""
    if weighting == UNIFORM:
        return 1.0
    if weighting <= DISTANCE_SQUARED:
        ratio = nearest / distance if distance > 0.0 else 1.0
        return ratio if weighting == DISTANCE else ratio * ratio
    ratio = distance / reach if distance < reach else 1.0
    if weighting == GAUSSIAN:
        return math.exp(-2.0 * ratio * ratio)
    return 1.0 - ratio * places / (places + 1.0)


@kernel
def tally(
    offsets: np.ndarray,
    distances: np.ndarray,
    ids: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    amounts: np.ndarray,
    prior: np.ndarray,
    elect: bool,
    ks: np.ndarray,
    weighting: int,
    given: np.ndarray,
    radii: np.ndarray,
    truth: np.ndarray,
    sums: np.ndarray,
    slots: np.ndarray,
    results: np.ndarray,
    winners: np.ndarray,
    fits: np.ndarray,
    strengths: np.ndarray,
) -> None:
    """Vote for every query and each of the ascending `ks`. An empty output is skipped.

    `starts`, `columns` and `amounts` are a CSR matrix of what each bundle casts. With `elect` the
    columns are classes; without, they are weighted targets followed by the weight itself.
    `sums` (3, width) and `slots` (2, width) are zeroed scratch space.

    `results` (queries, ks, len(prior)) gets probabilities or means; or else `fits` (queries, ks, 2)
    gets the probability of the class in `truth` and the sum of squared probabilities. Both start
    as zeros. `winners` (queries, ks) gets the first best class. `strengths` gets, for a single k,
    the factor on what each entry casts.
    """
    width = len(prior)
    for query in range(len(offsets) - 1):
        first, stop = offsets[query], offsets[query + 1]
        kth, through, boundary = first - 1, 0, -1.0
        near_end, end, n_near, n_all, used = first, first, 0, 0, 0
        for step in range(len(ks)):
            k = ks[step]
            while through < k and kth + 1 < stop:
                kth += 1
                through += sizes[kth]

            if first == stop:
                used = width
                for column in range(width):
                    slots[_COLUMN, column] = column
                    sums[_NEAR, column], sums[_ALL, column] = 0.0, prior[column]
            elif distances[kth] != boundary or weighting >= GAUSSIAN:
                boundary = distances[kth]
                margin = TIE * boundary
                tied_so_far = end > first and boundary - distances[end - 1] <= margin
                if weighting >= GAUSSIAN or (
                    tied_so_far and boundary - distances[near_end] > margin
                ):
                    end, n_all, used, near_end = first, 0, 0, -1  # the sums do not lead on
                elif not tied_so_far:
                    near_end = -1
                reach = radii[query] if len(radii) else boundary
                while end < stop and distances[end] - boundary <= margin:
                    if near_end < 0 and boundary - distances[end] <= margin:
                        near_end, n_near = end, n_all
                        for slot in range(used):
                            sums[_NEAR, slot] = sums[_ALL, slot]
                    if weighting == GIVEN:
                        strength = given[end]
                    else:
                        places = k if k < through else through
                        strength = _strength(
                            weighting, distances[end], distances[first], reach, places
                        )
                    if len(strengths):
                        strengths[end] = strength
                    for cell in range(starts[ids[end]], starts[ids[end] + 1]):
                        column = columns[cell]
                        slot = slots[_SLOT, column]
                        if slot >= used or slots[_COLUMN, slot] != column:
                            slot, used = used, used + 1
                            slots[_SLOT, column], slots[_COLUMN, slot] = slot, column
                            sums[_NEAR, slot], sums[_ALL, slot] = 0.0, 0.0
                        sums[_ALL, slot] += strength * amounts[cell]
                    n_all += sizes[end]
                    end += 1

            # Tied rows get (k - n_near) / (n_all - n_near) of a place each. Multiplying through
            # keeps a plain count in whole numbers, so it is the same to the bit in any row order.
            near_scale, all_scale = 0.0, 1.0
            if k < n_all:
                near_scale, all_scale = float(n_all - k), float(k - n_near)
            if len(strengths):
                for entry in range(near_end, end):
                    strengths[entry] *= all_scale / (near_scale + all_scale)

            top, total, winner = 0.0, 1.0, width
            for slot in range(used):
                vote = sums[_NEAR, slot] * near_scale + sums[_ALL, slot] * all_scale
                sums[_VOTE, slot] = vote
                top = vote if vote > top else top
                total = vote if slots[_COLUMN, slot] == width else total
            if elect:
                total, even = 0.0, top - TIE * top
                for slot in range(used):
                    if sums[_VOTE, slot] >= even:
                        sums[_VOTE, slot] = top
                        winner = slots[_COLUMN, slot] if slots[_COLUMN, slot] < winner else winner
                    total += sums[_VOTE, slot]

            if len(winners):
                winners[query, step] = winner
            if len(results) or len(fits):
                for slot in range(used):
                    column, share = slots[_COLUMN, slot], sums[_VOTE, slot] / total
                    if len(fits):
                        fits[query, step, 0] += share if column == truth[query] else 0.0
                        fits[query, step, 1] += share * share
                    elif column < width:
                        results[query, step, column] = share
