"""Tally the vote of each query's neighbours, for one k or for many in a single pass.

A query keeps two tallies: of the entries nearer than the k-th distance, which only grows with k,
and of the entries tied with it, which share the places that are left. Only the columns that have
received something are visited, so a thousand classes cost no more than two.
"""

import math

import numpy as np

from nearkin.kernels.compiling import kernel, subroutine

# The weightings from GAUSSIAN on depend on the k-th distance, so each k starts their tally afresh.
UNIFORM, DISTANCE, DISTANCE_SQUARED, GIVEN, GAUSSIAN, TRIANGULAR = range(6)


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
    tie: float,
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

    `results` (queries, ks, len(prior)) must start as zeros and gets probabilities or means.
    `winners` (queries, ks) gets the first best class. `fits` (queries, ks, 2) gets the probability
    of the class in `truth` and the sum of squared probabilities. `strengths` gets, for a single k,
    the factor on each entry's ballot.
    """
    near, tied, votes = sums[0], sums[1], sums[2]
    touched, seen = slots[0], slots[1]
    width = len(prior)
    for query in range(len(offsets) - 1):
        first, stop = offsets[query], offsets[query + 1]
        n_touched = 0
        kth, through = first - 1, 0
        near_end, tied_end, n_near, n_tied = first, first, 0, 0
        boundary = -1.0
        if first == stop:
            n_touched = width
            for column in range(width):
                touched[column] = column
                near[column] = prior[column]
            if not elect:
                near[width] = 1.0
        for step in range(len(ks)):
            k = ks[step]
            while through < k and kth + 1 < stop:
                kth += 1
                through += sizes[kth]
            if first < stop and (distances[kth] != boundary or weighting >= GAUSSIAN):
                boundary = distances[kth]
                reach = radii[query] if len(radii) else boundary
                for slot in range(n_touched):
                    tied[touched[slot]] = 0.0
                    if weighting >= GAUSSIAN:
                        near[touched[slot]] = 0.0
                if weighting >= GAUSSIAN:
                    near_end, n_near = first, 0
                tied_end, n_tied = near_end, 0
                places = k if k < through else through
                while tied_end < stop and distances[tied_end] - boundary <= tie * boundary:
                    entry, distance = tied_end, distances[tied_end]
                    tied_end += 1
                    if boundary - distance > tie * boundary:
                        side = 0
                        near_end += 1
                        n_near += sizes[entry]
                    else:
                        side = 1
                        n_tied += sizes[entry]
                    if weighting == GIVEN:
                        strength = given[entry]
                    else:
                        strength = _strength(weighting, distance, distances[first], reach, places)
                    if len(strengths):
                        strengths[entry] = strength
                    for cell in range(starts[ids[entry]], starts[ids[entry] + 1]):
                        column = columns[cell]
                        if not seen[column]:
                            seen[column] = 1
                            touched[n_touched] = column
                            n_touched += 1
                        sums[side, column] += strength * amounts[cell]

            # Scaling up the nearer rows, not dividing the tied ones, keeps a plain count in whole
            # numbers, so its probabilities are the same to the last bit in any row order.
            near_scale, tied_scale = 1.0, 1.0
            if k - n_near < n_tied:
                near_scale, tied_scale = float(n_tied), float(k - n_near)
            if len(strengths):
                for entry in range(near_end, tied_end):
                    strengths[entry] *= tied_scale / near_scale

            top, total, winner = 0.0, 0.0, width
            for slot in range(n_touched):
                column = touched[slot]
                vote = near[column] * near_scale + tied[column] * tied_scale
                votes[slot] = vote
                top = vote if vote > top else top
            if elect:
                even = top - tie * top
                for slot in range(n_touched):
                    if votes[slot] >= even:
                        votes[slot] = top
                        winner = touched[slot] if touched[slot] < winner else winner
                    total += votes[slot]
            else:
                total = near[width] * near_scale + tied[width] * tied_scale

            if len(winners):
                winners[query, step] = winner
            if len(results):
                for slot in range(n_touched):
                    if touched[slot] < width:
                        results[query, step, touched[slot]] = votes[slot] / total
            if len(fits):
                right, squares = 0.0, 0.0
                for slot in range(n_touched):
                    right = votes[slot] if touched[slot] == truth[query] else right
                    squares += (votes[slot] / total) ** 2
                fits[query, step, 0] = right / total
                fits[query, step, 1] = squares

        for slot in range(n_touched):
            column = touched[slot]
            near[column], tied[column], seen[column] = 0.0, 0.0, 0
        if not elect:
            near[width] = 0.0
