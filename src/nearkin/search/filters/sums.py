"""The filter for weighted absolute differences with mismatches: Gower's distance and its kin.

Its weights can differ a thousandfold, which a grid of bytes is too coarse for. On one of 16 bits a
lane holds a row's whole score, and hardly a row is left in doubt. docs/exactness.md has the bound.
"""

import numpy as np

from nearkin.kernels.codegen.formats import LARGEST_KEY
from nearkin.kernels.codegen.steps import TileStep
from nearkin.kernels.search.packing import RowsOnGrid, pack_shorts
from nearkin.kernels.search.ranker import Bound
from nearkin.search.filters.floats import Filter, Grid, PackedQueries, inverse, query_words
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import low_middle_high, sample_of

_EDGE = 2**14 - 1  # of the codes, so that every difference fits a signed lane
_ALL_SPANS, _WIDEST_SPAN = 40_000, 12_000  # levels; the rest are for values beyond the sample's


class SumFilter(Filter):
    """Where neither the rows nor the queries have a gap, a quicker step reads the same words."""

    name = "int16"

    def __init__(self, geometry: Geometry, points: np.ndarray) -> None:
        terms = geometry.terms
        kinds = ["mismatch" if term == "mismatch" else "absolute" for term in terms]
        step = TileStep(tuple(f"short_{kind}_if_known" for kind in kinds), 2, floating=False)
        super().__init__(geometry, points, step, [len(run) for run in terms.values()])
        quick = ("short_half_mismatch" if kind == "mismatch" else "short_larger" for kind in kinds)
        self.quick_step = TileStep(tuple(quick), 2, floating=False, halved=True)
        self.has_gaps = False
        columns = np.concatenate(list(terms.values()))
        self.numbers = len(columns) - len(terms.get("mismatch", ()))  # mismatch columns come last
        with np.errstate(all="ignore"):
            zoom = self._fit_grid(columns)
            charges = geometry.gap_charges[columns] if len(geometry.gap_charges) else 0 * columns
            constants = np.fmin(zoom * np.array([geometry.scales[columns], charges]), LARGEST_KEY)
        self.constants.view(np.int32)[:, 1:] = query_words(constants.astype(np.uint16))
        factor, slack = float(geometry.factor * zoom), 1.01 * self.numbers
        self.bound = Bound(1 + 1e-9, factor=factor, slack=slack, largest_score=LARGEST_KEY)

    @staticmethod
    def serves(geometry: Geometry) -> bool:
        terms = set(geometry.terms)
        return bool(terms) and terms <= {"absolute", "absolute_if_known", "mismatch"}

    def _fit_grid(self, columns: np.ndarray) -> float:
        """Returns the levels to a unit of distance."""
        sample = sample_of(self.geometry, self.points, columns, 128)
        low, middle, high = low_middle_high(sample)
        scales, numeric = self.geometry.scales[columns], np.arange(len(columns)) < self.numbers
        spans = np.nan_to_num(np.where(numeric, high - low, 1) * scales)
        zoom = min(_ALL_SPANS * inverse(spans.sum()), _WIDEST_SPAN * inverse(spans.max()))
        # Any scale is safe for a mismatch column. These keep its levels apart.
        whole = ~(sample % 1 > 0).any(axis=1) & (high - low < _WIDEST_SPAN)
        apart = np.where(whole | (high == low), 1, _WIDEST_SPAN / (high - low))
        lines = np.array([middle, np.minimum(np.where(numeric, scales * zoom, apart), 1e305)])
        self.grid = Grid(columns, lines, -float(_EDGE), float(_EDGE), unit=False)
        return zoom

    def packed(self, rows: np.ndarray) -> np.ndarray:
        words, has_gaps = self._pack(self.grid.source(self.points, rows))
        if has_gaps:
            self.has_gaps = True
        return words

    def pack_queries(self, queries: np.ndarray) -> PackedQueries:
        codes, has_gaps = self._pack(self.grid.source(queries))
        words, errors = query_words(codes), np.zeros(len(queries))
        if not has_gaps or not self.geometry.query_share:
            step = self.step if has_gaps or self.has_gaps else self.quick_step
            return PackedQueries(step, words, errors)
        amendments = np.column_stack([self.geometry.query_share(queries), errors])
        return PackedQueries(self.step, words, errors, amendments)

    def _pack(self, source: RowsOnGrid) -> tuple[np.ndarray, bool]:
        words = np.empty((len(source.rows), self.words), np.uint16)
        places = np.empty((1 + 2048 // self.words, self.words), np.float32)
        return words, pack_shorts(source, self.numbers, places, words)
