"""Score queries against groups of rows on a GPU: first all pairs, then the promising ones again.

A score is written as the bits of a float32 that is not negative, which order as the numbers do.
Rows come in one of two forms, each with a starting score:

- With a `WIDTH`, float16 rows of that many columns. The score is half the squared distance, from a
  matrix product. The queries come negated.
- With none, float32 rows stored column by column. The score sums one of the `TERMS` over each run
  of columns. The argument `terms` holds the weights of mismatches, and where the runs end.
"""

import triton
import triton.language as tl

GROUP = 128  # rows that are scored together
_GROUP = tl.constexpr(GROUP)


@triton.jit(do_not_specialize=["count", "columns"])
def place_words(
    words: tl.tensor, count: tl.int32, columns: tl.int32, table: tl.tuple, places: tl.tensor,
    start_share: tl.float32, WIDTH: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Store packed rows at some `places` of a table or, with no places, packed queries in order.

    Word 0 of a row is what its gaps are charged. Zeros fill up the queries.
    """
    cells, starts, stride = table
    lines = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    real, source = lines < count, words + lines * (1 + columns)
    if places is None:
        targets, stored, start, sign = lines, lines >= 0, tl.zeros((ROWS,), tl.float32), -1.0
    else:
        targets, stored = tl.load(places + lines, real, 0).to(tl.int32), real
        start, sign = tl.load(source, real, 0.0), 1.0
    for first in range(0, tl.maximum(columns, WIDTH), 64):
        own = first + tl.arange(0, 64)[None, :]
        values = tl.load(source[:, None] + 1 + own, real[:, None] & (own < columns), 0.0)
        if WIDTH == 0:
            tl.store(
                cells + own * stride + targets[:, None], values, stored[:, None] & (own < columns)
            )
        else:
            rounded = values.to(tl.float16).to(tl.float32)
            start += start_share * tl.sum(rounded * rounded, 1)
            tl.store(
                cells + targets[:, None] * WIDTH + own,
                sign * rounded,
                stored[:, None] & (own < WIDTH),
            )
    tl.store(starts + targets, start, stored)


@triton.jit
def _sums(
    query_cells: tl.tensor, query_stride: tl.int32, row_cells: tl.tensor, row_stride: tl.int32,
    weights: tl.tensor, ends: tl.tensor, TERMS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The plain tile. The cells point to the first column of some queries and of some rows.

    A gap makes a difference NaN, which is not above 0, and so adds nothing.
    """
    total = tl.zeros((query_cells.shape[0], _GROUP), tl.float32)
    for run in tl.static_range(len(TERMS)):
        for column in range(tl.load(ends + run), tl.load(ends + run + 1)):
            apart = tl.abs(tl.load(query_cells) - tl.load(row_cells))
            if TERMS[run] == "absolute":
                total += apart
            elif TERMS[run] == "absolute_if_known":
                total += tl.where(apart > 0, apart, 0.0)
            elif TERMS[run] == "squared_if_known":
                total += tl.where(apart > 0, apart * apart, 0.0)
            else:
                total += tl.where(apart > 0, tl.load(weights + column), 0.0)
            query_cells += query_stride
            row_cells += row_stride
    return total


@triton.jit
def _query_cells(
    queries: tl.tuple, asking: tl.tensor, WIDTH: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    """Where the queries' first columns are, or the columns themselves if they are one step."""
    if WIDTH == 0:
        cells = queries[0] + asking[:, None]
    else:
        cells = queries[0] + asking[:, None] * WIDTH + tl.arange(0, STEP)[None, :]
        if WIDTH == STEP:
            cells = tl.load(cells)
    return cells


@triton.jit
def _scores(
    query_cells: tl.tensor, query_stride: tl.int32, rows: tl.tuple, group: tl.int32,
    terms: tl.tuple, WIDTH: tl.constexpr, STEP: tl.constexpr, TERMS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The scores of some queries against a group of rows, without the queries' starts."""
    cells, starts, stride = rows
    members = group * _GROUP + tl.arange(0, _GROUP)
    if WIDTH == 0:
        added = _sums(
            query_cells, query_stride, cells + members[None, :], stride, terms[0], terms[1], TERMS
        )
    else:
        tile = cells + members[None, :] * WIDTH + tl.arange(0, STEP)[:, None]
        if WIDTH == STEP:
            added = tl.dot(query_cells, tl.load(tile))
        else:
            added = tl.zeros((query_cells.shape[0], _GROUP), tl.float32)
            for column in range(0, WIDTH, STEP):
                added = tl.dot(tl.load(query_cells + column), tl.load(tile + column), added)
    return tl.load(starts + members)[None, :] + added


@triton.jit
def _bits(scores: tl.tensor) -> tl.tensor:
    return tl.where(scores > 0, scores, 0.0).to(tl.int32, bitcast=True)


@triton.jit(do_not_specialize=["n_groups"])
def least_scores(
    queries: tl.tuple, rows: tl.tuple, terms: tl.tuple, least: tl.tensor, count: tl.int32,
    n_groups: tl.int32, WIDTH: tl.constexpr, STEP: tl.constexpr, TERMS: tl.constexpr,
    QUERIES: tl.constexpr, GROUPS: tl.constexpr, EVERY_ROW: tl.constexpr,
) -> None:  # fmt: skip
    """Write `least[group, query]`, a group's least score, or with `EVERY_ROW` each row's score.

    A program takes `QUERIES` queries through `GROUPS` groups. The queries are padded to fill it,
    and `least` has `count` columns.
    """
    asking = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    starts, first = tl.load(queries[1] + asking), tl.program_id(1) * GROUPS
    cells = _query_cells(queries, asking, WIDTH, STEP)
    for group in tl.range(first, tl.minimum(first + GROUPS, n_groups), flatten=WIDTH > STEP):
        scores = _scores(cells, queries[2], rows, group, terms, WIDTH, STEP, TERMS)
        if EVERY_ROW:
            members = group * _GROUP + tl.arange(0, _GROUP)
            places = least + members[None, :] * count + asking[:, None]
            tl.store(places, _bits(scores + starts[:, None]), asking[:, None] < count)
        else:
            places = least + group * count + asking
            tl.store(places, _bits(tl.min(scores, 1) + starts), asking < count)


@triton.jit(do_not_specialize=["capacity"])
def list_rows(
    queries: tl.tuple, rows: tl.tuple, terms: tl.tuple, least: tl.tensor, count: tl.int32,
    floors: tl.tensor, numbers: tl.tensor, lists: tl.tensor, capacity: tl.int32,
    WIDTH: tl.constexpr, STEP: tl.constexpr, TERMS: tl.constexpr,
    QUERIES: tl.constexpr, SCREENED: tl.constexpr,
) -> None:  # fmt: skip
    """Add each row that scores below a query's floor to that query's line of `lists`.

    A line holds the count, which may pass the `capacity`, the floor, and pairs of a row's number
    and its score. A program takes one group, and opens it for the queries that it has a row for.
    """
    group = tl.program_id(0)
    line, n_opening = least + group * count, 0
    for first in range(0, count, SCREENED):
        screened = first + tl.arange(0, SCREENED)
        real = screened < count
        opens = (tl.load(line + screened, real, 0) < tl.load(floors + screened, real, 0)).to(
            tl.int32
        )
        places = n_opening + tl.cumsum(opens, 0) - 1
        n_opening += tl.sum(opens, 0)
        tl.debug_barrier()  # the queries' numbers overwrite the scores that have just been read
        tl.store(line + places, screened, opens > 0)
    tl.debug_barrier()
    own = tl.load(numbers + group * _GROUP + tl.arange(0, _GROUP))[None, :]
    for first in tl.range(0, n_opening, QUERIES, num_stages=1):
        turns = first + tl.arange(0, QUERIES)
        asking = tl.load(line + turns, turns < n_opening, 0)
        cells = _query_cells(queries, asking, WIDTH, STEP)
        scores = _scores(cells, queries[2], rows, group, terms, WIDTH, STEP, TERMS)
        scores = _bits(scores + tl.load(queries[1] + asking)[:, None])
        listed = (scores < tl.load(floors + asking, turns < n_opening, 0)[:, None]) & (own >= 0)
        lines = tl.broadcast_to(lists + asking[:, None] * (2 * capacity + 2), scores.shape)
        places = tl.atomic_add(lines, 1, listed, sem="relaxed")
        tl.store(lines + 2 * places + 2, own, listed & (places < capacity))
        tl.store(lines + 2 * places + 3, scores, listed & (places < capacity))
