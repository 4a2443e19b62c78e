"""The loops of record linkage: finding candidates, comparing and ranking them, and grouping."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.jit.compiling import kernel, subroutine


class Terms(NamedTuple):
    """The terms of each cell of some records. Equal cells share one *value*; value 0 is a gap."""

    values: np.ndarray  # records by columns
    starts: np.ndarray  # where the terms of each value begin in `terms`
    terms: np.ndarray
    weights: np.ndarray  # of each term: its inverse document frequency
    scales: np.ndarray  # of each value, for all its terms


class Postings(NamedTuple):
    """An inverted index: the records that have each term."""

    starts: np.ndarray
    records: np.ndarray


@subroutine
def _spread(t: Terms, record: int, vector: np.ndarray, factor: float) -> None:
    """Add a record to a dense vector with an axis for each term. A `factor` of 0 wipes it out."""
    for value in t.values[record]:
        for at in range(t.starts[value], t.starts[value + 1]):
            term = t.terms[at]
            vector[term] = factor * (vector[term] + t.scales[value])


@subroutine
def _product(t: Terms, record: int, vector: np.ndarray) -> float:
    """The dot product of a record with one that is spread out."""
    total = 0.0
    for value in t.values[record]:
        part = 0.0
        for at in range(t.starts[value], t.starts[value + 1]):
            part += t.weights[t.terms[at]] * vector[t.terms[at]]
        total += t.scales[value] * part
    return total


@subroutine
def _found(t: Terms, value: int, vector: np.ndarray) -> float:
    """The share of a value's weight that lies in terms of the record that is spread out."""
    found, whole = 0.0, 1e-30
    for at in range(t.starts[value], t.starts[value + 1]):
        weight = t.weights[t.terms[at]]
        found += weight * (vector[t.terms[at]] > 0)
        whole += weight
    return found / whole


@kernel
def frequencies(starts: np.ndarray, terms: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """How many cells have each of `count` terms, from the number of `cells` of each value."""
    result = np.zeros(count, np.int64)
    for value in range(len(cells)):
        for term in terms[starts[value] : starts[value + 1]]:
            result[term] += cells[value]
    return result


@kernel
def totals(starts: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The total weight of each value's terms."""
    result = np.zeros(len(starts) - 1, np.float32)
    for value in range(len(result)):
        for term in terms[starts[value] : starts[value + 1]]:
            result[value] += weights[term]
    return result


@kernel
def lengths(t: Terms) -> np.ndarray:
    """The length of each record's vector, never quite 0."""
    vector, result = np.zeros(len(t.weights), np.float32), np.empty(len(t.values), np.float32)
    for record in range(len(result)):
        _spread(t, record, vector, 1.0)
        result[record] = np.sqrt(_product(t, record, vector)) + 1e-9
        _spread(t, record, vector, 0.0)
    return result


@kernel
def invert(t: Terms, start: int, stop: int, longest: int) -> Postings:
    """The inverted index of a range of records. A term keeps only its `longest` first records."""
    n_terms = len(t.weights)
    starts, records = np.zeros(n_terms + 1, np.int64), np.empty(0, np.int32)
    for filling in (False, True):  # the first pass only counts
        counts, latest = np.zeros(n_terms, np.int32), np.full(n_terms, -1, np.int32)
        for record in range(start, stop):
            for value in t.values[record]:
                for term in t.terms[t.starts[value] : t.starts[value + 1]]:
                    if latest[term] != record and counts[term] < longest:
                        if filling:
                            records[starts[term] + counts[term]] = record
                        latest[term] = record
                        counts[term] += 1
        if not filling:
            for term in range(n_terms):
                starts[term + 1] = starts[term] + counts[term]
            records = np.empty(starts[-1], np.int32)
    return Postings(starts, records)


@subroutine
def _sharing(
    t: Terms, index: Postings, query: int, scores: np.ndarray, met: np.ndarray, budget: int
) -> int:
    """List in `met` the records with a query's rarest terms, score them, and return their count."""
    rarest = [(0, 0, 0) for _ in range(0)]
    for value in t.values[query]:
        for term in t.terms[t.starts[value] : t.starts[value + 1]]:
            rarest.append((index.starts[term + 1] - index.starts[term], int(term), int(value)))
    heapq.heapify(rarest)
    count = 0
    while rarest and rarest[0][0] <= budget:
        size, term, value = heapq.heappop(rarest)
        budget -= size
        weight = t.weights[term] * t.scales[value] + 1e-20
        for record in index.records[index.starts[term] : index.starts[term + 1]]:
            met[count] = record
            count += (scores[record] == 0) & (record != query)
            scores[record] += weight
    scores[query] = 0
    return count


@subroutine
def _select(keys: np.ndarray, stop: int, rank: int) -> None:
    """Quickselect: put the key of that rank in its place, with all greater ones before it."""
    low, high = 0, stop - 1
    while low < high:
        pivot, left, right = keys[rank], low, high
        while left <= right:
            while keys[left] > pivot:
                left += 1
            while keys[right] < pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right


@subroutine
def _key(score: float, record: int) -> np.int64:
    """One integer that orders records by a score, and holds the record in its low half."""
    return np.int64(np.float32(score).view(np.int32)) << 32 | record


@kernel
def search(
    t: Terms,
    lengths: np.ndarray,
    index: Postings,
    start: int,
    budget: int,
    shortlist: int,
    ranks: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill a line of `found` for each record from `start`: the others at the ascending `ranks`.

    Records are ranked by the rarest terms that they share, up to a `budget` of index entries, and
    the `shortlist` is ranked again by all terms. A rank that no record takes is left as it is.
    """
    vector, scores = np.zeros(len(t.weights), np.float32), np.zeros(len(lengths), np.float32)
    met, keys = np.empty(budget + 1, np.int32), np.empty(budget, np.int64)
    for line in range(len(found)):
        query = start + line
        count = _sharing(t, index, query, scores, met, budget)
        for at in range(count):
            keys[at] = _key(scores[met[at]] / lengths[met[at]], met[at])
            scores[met[at]] = 0
        _spread(t, query, vector, 1.0)
        rescored = False
        for column in range(len(ranks) - 1, -1, -1):
            if ranks[column] < shortlist and not rescored:
                if count > shortlist:
                    _select(keys, count, shortlist)
                count, rescored = min(count, shortlist), True
                for at in range(count):
                    other = keys[at] & 0xFFFFFFFF
                    keys[at] = _key(_product(t, other, vector) / lengths[other], other)
            if ranks[column] < count:
                _select(keys, count, ranks[column])
                count = ranks[column]
                found[line, column] = keys[count] & 0xFFFFFFFF
        _spread(t, query, vector, 0.0)


@kernel
def compare(
    t: Terms, word_weights: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pairs of records: their dot product, their weightiest common word, and for each column
    and each of the two, the share of its cell that is found anywhere in the other."""
    products, words = np.empty(len(first), np.float32), np.zeros(len(first), np.float32)
    shares = np.empty((2, len(first), t.values.shape[1]), np.float32)
    one, other = np.zeros(len(t.weights), np.float32), np.zeros(len(t.weights), np.float32)
    for pair in range(len(first)):
        a, b = first[pair], second[pair]
        if pair == 0 or first[pair - 1] != a:
            _spread(t, first[pair - 1], one, 0.0)
            _spread(t, a, one, 1.0)
        _spread(t, b, other, 1.0)
        products[pair] = _product(t, b, one)
        for column, value in enumerate(t.values[b]):
            shares[0, pair, column] = _found(t, t.values[a, column], other)
            shares[1, pair, column] = _found(t, value, one)
            for term in t.terms[t.starts[value] : t.starts[value + 1]]:
                if one[term] > 0:
                    words[pair] = max(words[pair], word_weights[term])
        _spread(t, b, other, 0.0)
    return products, words, shares


@kernel
def average_linkage(
    count: int, first: np.ndarray, second: np.ndarray, values: np.ndarray, least: float
) -> np.ndarray:
    """Agglomerative clustering of a graph, in which the edges between two clusters are averaged.

    Clusters merge, the best first, while that mean is above `least`. Returns for each node one
    that it was merged into, or else itself.
    """
    parents, sizes = np.arange(count), np.zeros(count, np.int64)
    # Edge e has the ends 2e and 2e + 1. The ends at each cluster form a linked list.
    heads, following = np.full(count, -1), np.empty(2 * len(first), np.int64)
    owners, totals, counts = np.empty_like(following), values.copy(), np.ones(len(first))
    between: dict[int, Any] = {}
    for edge in range(len(first)):
        for end, node in ((2 * edge, first[edge]), (2 * edge + 1, second[edge])):
            owners[end], following[end], heads[node] = node, heads[node], end
            sizes[node] += 1
        between[_both(owners[2 * edge], owners[2 * edge + 1])] = edge
    best = [(-values[edge], edge) for edge in range(len(first)) if values[edge] > least]
    heapq.heapify(best)
    while best:
        mean, edge = heapq.heappop(best)
        if not counts[edge] or totals[edge] / counts[edge] != -mean:
            continue  # it has changed since
        kept, lost = owners[2 * edge], owners[2 * edge + 1]
        if sizes[kept] < sizes[lost]:
            kept, lost = lost, kept
        parents[lost], counts[edge], end = kept, 0, heads[lost]
        sizes[kept] += sizes[lost]
        while end >= 0:
            moved, later = end // 2, following[end]
            if counts[moved]:
                twin = between.setdefault(_both(kept, owners[end ^ 1]), moved)
                if twin == moved:
                    owners[end], following[end], heads[kept] = kept, heads[kept], end
                else:
                    totals[twin] += totals[moved]
                    counts[twin], counts[moved] = counts[twin] + counts[moved], 0
                    if totals[twin] / counts[twin] > least:
                        heapq.heappush(best, (-totals[twin] / counts[twin], twin))
            end = later
    return parents


@subroutine
def _both(one: int, other: int) -> int:
    """One integer for an unordered pair."""
    return min(one, other) << 32 | max(one, other)


@kernel
def standing(starts: np.ndarray, pairs: np.ndarray, scores: np.ndarray, low: float) -> np.ndarray:
    """The lines of `rivals.Standing`, from the scores and the `pairs` of each record.

    A list that ends above a `low` score, as in a small table, drops to that.
    """
    result = np.zeros((4, len(scores)), np.float32)
    below, above, behind, log_size = result[0], result[1], result[2], result[3]
    below[:] = np.inf
    for record in range(len(starts) - 1):
        ranked = [(-scores[pair], pair) for pair in pairs[starts[record] : starts[record + 1]]]
        heapq.heapify(ranked)
        own = [heapq.heappop(ranked)[1] for _ in range(len(ranked))]
        widest, size = 0.0, len(own) + 1
        for at in range(len(own) - 1, -1, -1):
            drop = scores[own[at]] - (scores[own[at + 1]] if at + 1 < len(own) else low)
            if drop > widest:
                widest, size = drop, at + 2
            below[own[at]] = min(below[own[at]], widest)
            log_size[own[at]] += np.log(size) / 2
        widest = 0.0
        for at in range(1, len(own)):
            widest = max(widest, scores[own[at - 1]] - scores[own[at]])
            above[own[at]] = max(above[own[at]], widest)
            behind[own[at]] += (scores[own[0]] - scores[own[at]]) / 2
    return result
