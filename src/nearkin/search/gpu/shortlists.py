"""Rows on a GPU, and the shortlist of them that scores least for each query.

Rows are dealt at random into groups. One pass keeps only each group's least score. The m-th least
of those is a query's floor, which about m rows lie below. A second pass opens their groups.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from triton import cdiv, next_power_of_2

from nearkin.core.threads import run_all, spans, thread_count
from nearkin.kernels.gpu.scan import GROUP, least_scores, list_rows, place_words
from nearkin.search.filters.floats import FloatFilter
from nearkin.search.filters.halves import HalfFilter
from nearkin.search.gpu.card import Card

_SENT_AT_ONCE = 1 << 22  # words
_NO_FLOOR = 2**31 - 1  # above the bits of any score
_FUSED = {"enable_fp_fusion": True}  # which only rounds less
_FOLDED = 4  # least scores kept for each place on a shortlist

Table = tuple[torch.Tensor, torch.Tensor, int]  # cells, starting scores and the number of rows


class Tile(NamedTuple):
    """How the first pass is cut up."""

    queries: int
    step: int  # the columns in one matrix product
    groups: int
    warps: int
    stages: int


def tile_for(columns: int, products: bool, shared_bytes: int) -> Tile:
    """The fastest tile on an H100, or a smaller one that fits the card's shared memory."""
    if not products:
        return Tile(32, 0, 4, 1, 1)
    step = max(16, next_power_of_2(columns))
    if shared_bytes < 96 << 10:
        return Tile(64, min(step, 32), 8, 4, 2)
    if shared_bytes < 160 << 10:
        return Tile(128, min(step, 64), 8, 4, 2)
    if step <= 64:
        return Tile(128, step, 16, 4, 3)
    return Tile(128, step, 16, 8, 2) if step == 128 else Tile(256, 64, 8, 8, 3)


class Form:
    """How a card holds a filter's words: as float16 rows, or as float32 columns."""

    def __init__(self, packed: FloatFilter, card: Card) -> None:
        self.filter, self.card, columns = packed, card, packed.words - 1
        products, terms = isinstance(packed, HalfFilter), packed.geometry.terms
        self.tile = tile_for(columns, products, card.shared_bytes)
        self.width = cdiv(columns, self.tile.step) * self.tile.step if products else 0
        self.row_bytes = 8 + (2 * self.width or 4 * columns)
        self.options = {"WIDTH": self.width, "STEP": self.tile.step, "TERMS": (*terms,), **_FUSED}
        ends = torch.tensor([0, *accumulate(map(len, terms.values()))], dtype=torch.int32)
        with card.turn():
            self.terms = torch.tensor(packed.constants[0, 1:]).to(card.device), ends.to(card.device)

    def empty(self, count: int) -> Table:
        shape = (count, self.width) if self.width else (self.filter.words - 1, count)
        dtype, device = torch.float16 if self.width else torch.float32, self.card.device
        starts = torch.empty(count, dtype=torch.float32, device=device)
        return torch.empty(shape, dtype=dtype, device=device), starts, count

    def queries(self, staged: torch.Tensor) -> Table:
        """Send packed queries to the card, in a table that fills the tiles."""
        table = self.empty(cdiv(len(staged), self.tile.queries) * self.tile.queries)
        self.place(staged, table, None)
        return table

    def place(self, staged: torch.Tensor, table: Table, places: torch.Tensor | None) -> None:
        """Send packed rows to some `places` of a table."""
        words, (count, length) = staged.to(self.card.device, non_blocking=True), staged.shape
        share = self.filter.start_share if isinstance(self.filter, HalfFilter) else 0.0
        place_words[(cdiv(table[2] if places is None else count, 16),)](
            words, count, length - 1, table, places, share, WIDTH=self.width, ROWS=16, **_FUSED
        )


class Plan(NamedTuple):
    """How shortlists of some length are drawn from some rows."""

    length: int
    capacity: int  # the longest that a list may turn out
    every_row: bool  # whether there are too few groups, so that each row's score is kept
    query_bytes: int  # of scores and lists

    @classmethod
    def of(cls, length: int, n_rows: int) -> "Plan":
        capacity, n_groups = min(length + length // 2 + 16, n_rows), cdiv(n_rows, GROUP)
        every_row = 2 * length > n_groups
        scratch = 4 * n_groups * (GROUP if every_row else 1) + 8 * capacity
        return cls(length, capacity, every_row, scratch)


class CardRows:
    """A run of the filter's rows, on the card."""

    def __init__(self, form: Form, span: slice, n_jobs: int | None) -> None:
        self.form, self.n_rows = form, span.stop - span.start
        self.n_groups, card, packed = cdiv(self.n_rows, GROUP), form.card, form.filter
        with card.turn():
            self.table = form.empty(self.n_groups * GROUP)
            self.table[0].zero_()
            self.table[1].fill_(np.inf)  # what fills the last group is far from every query
            # Without a shuffle, the neighbours in a sorted table would all be in a few groups.
            generator = torch.Generator(card.device).manual_seed(0)
            places = torch.randperm(self.n_rows, generator=generator, device=card.device)
            self.numbers = torch.full_like(self.table[1], -1, dtype=torch.int32)
            self.numbers[places] = torch.arange(self.n_rows, dtype=torch.int32, device=card.device)

        def send(part: slice) -> None:
            rows = np.arange(span.start + part.start, span.start + part.stop, dtype=np.int32)
            staged = card.staged((len(rows), packed.words), torch.float32)
            packed.packed(rows, staged.numpy())
            with card.turn() as wait:
                form.place(staged, self.table, places[part])
            wait()

        size = min(_SENT_AT_ONCE // packed.words, self.n_rows // thread_count(n_jobs))
        run_all(
            send, spans(self.n_rows, max(size, _SENT_AT_ONCE // 16 // packed.words) + 1), n_jobs
        )

    def shortlists(self, words: torch.Tensor, plan: Plan) -> tuple[np.ndarray, Callable[[], None]]:
        """Start on packed queries. Returns a line for each, and a function to wait for them by.

        The lines are as `settle_shortlists` reads them.
        """
        form, card = self.form, self.form.card
        lists = card.staged((len(words), 2 * plan.capacity + 2), torch.int32)
        with card.turn() as wait:
            lists.copy_(self._listed(form.queries(words), len(words), plan), non_blocking=True)
        return lists.numpy(), wait

    def least(self, queries: Table, count: int, every_row: bool = False) -> torch.Tensor:
        """The first pass: the least score of each group, or of each row, for `count` queries."""
        form, tile = self.form, self.form.tile
        shape = self.n_groups * (GROUP if every_row else 1), count
        least = torch.empty(shape, dtype=torch.int32, device=form.card.device)
        least_scores[cdiv(count, tile.queries), cdiv(self.n_groups, tile.groups)](
            queries, self.table, form.terms, least, count, self.n_groups, **form.options,
            QUERIES=tile.queries, GROUPS=tile.groups, EVERY_ROW=every_row,
            num_warps=tile.warps, num_stages=tile.stages,
        )  # fmt: skip
        return least

    def _listed(self, queries: Table, asked: int, plan: Plan) -> torch.Tensor:
        form, count = self.form, cdiv(asked, 16) * 16  # Triton compiles anew for other remainders
        least = self.least(queries, count, plan.every_row)
        if plan.capacity == self.n_rows:
            floors = least.new_full((count,), _NO_FLOOR)
        else:
            floors = _floors(least, plan.length)
        floors[asked:] = 0
        if plan.every_row:
            least = least.view(self.n_groups, GROUP, count).amin(dim=1)
        lists = least.new_zeros((asked, 2 * plan.capacity + 2))
        lists[:, 1] = floors[:asked]
        list_rows[(self.n_groups,)](
            queries, self.table, form.terms, least, count, floors, self.numbers, lists,
            plan.capacity, **form.options, QUERIES=16, SCREENED=2048, num_stages=2,
        )  # fmt: skip
        return lists


def _floors(least: torch.Tensor, length: int) -> torch.Tensor:
    """A score for each query that about `length` rows lie below.

    The groups are first folded into fewer and larger ones, among which selecting takes no time.
    """
    fold = max(1, len(least) // (_FOLDED * length))
    folded = least[: len(least) // fold * fold].view(fold, -1, least.shape[1]).amin(dim=0)
    return folded.kthvalue(length, dim=0).values
