"""Turn encoded columns into numbers and codes: no gaps, no dates, and not too many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.features.components import MainDirections, every_cell
from nearkin.auto.features.lookup import Cut, Lookup, Source, read
from nearkin.auto.features.terms import Terms
from nearkin.core.arrays import floats, side_by_side
from nearkin.core.threads import spans
from nearkin.kernels.learning import lookup as form
from nearkin.table import Coordinate

_CELLS_AT_ONCE = 1 << 20


class Cells(NamedTuple):
    """Some rows' features."""

    positions: np.ndarray  # the numbers, the codes, then the combinations
    terms: list[sparse.csr_array]  # of each text, then each long vector

    def take(self, rows: np.ndarray | slice) -> "Cells":
        return Cells(self.positions[rows], [own[rows] for own in self.terms])


@dataclass(frozen=True, eq=False)
class Features:
    """`numbers` and `codes` read the encoded columns, followed by the principal components.

    `combinations` read two of those features, a number being cut into a few bins.
    """

    wide: list[MainDirections]  # of a wide table's numbers, if it is one
    vectors: list[MainDirections]
    texts: list[Terms]
    numbers: Lookup
    codes: Lookup
    combinations: Lookup
    knot_bins: np.ndarray  # for each knot of `numbers`
    width: int  # of the encoded rows

    @classmethod
    def fit(
        cls, rows: np.ndarray, coordinates: Sequence[Coordinate], signals: np.ndarray
    ) -> "Features":
        """The features that vary; if they are too many, those that tell most of the `signals`."""
        roles = np.array([coordinate.role for coordinate in coordinates], object)
        owners = np.array([coordinate.column for coordinate in coordinates])
        wide, vectors, texts = [], [], []
        for owner in np.unique(owners[np.isin(roles, ("part", "term"))]):
            parts, slots = (
                np.flatnonzero((owners == owner) & (roles == r)) for r in ("part", "term")
            )
            if len(slots):
                texts.append(Terms.fit(rows, slots))
            if len(parts) > recipe.BLOCK_COMPONENTS:
                vectors.append(MainDirections.fit(rows, parts, recipe.BLOCK_COMPONENTS, alike=True))
                roles[parts] = "unused"
        numbers, codes = _sources(rows, roles)
        if len(numbers) > recipe.MOST_NUMBERS:
            columns = np.array(
                [column for how, column, _ in numbers if how <= form.LEVEL], np.int64
            )
            wide = [MainDirections.fit(rows, columns, recipe.WIDE_COMPONENTS, alike=False)]
            numbers = _most_telling(rows, numbers, signals, recipe.WIDE_NUMBERS)
        if len(codes) > recipe.MOST_CODES:
            codes = _most_telling(rows, codes, signals, recipe.MOST_CODES)
        none = Lookup.of_codes(rows, [])
        bare = cls(wide, vectors, texts, none, none, none, np.zeros(0), len(roles))
        numbers += [(form.VALUE, column, 0) for column in range(len(roles), bare.full_width)]
        return bare.reading(rows, numbers, codes, [])

    def reading(
        self,
        rows: np.ndarray,
        numbers: Sequence[Source],
        codes: Sequence[Source],
        combinations: Sequence[Source],
        cuts: Sequence[Cut] = (),
    ) -> "Features":
        """With these sources instead, and their knots and levels taken from `rows`."""
        rows = self.with_components(rows)
        features = replace(
            self, numbers=Lookup.of_numbers(rows, numbers, cuts), codes=Lookup.of_codes(rows, codes)
        )
        positions = features._single_positions(rows)
        features = replace(features, knot_bins=_knot_bins(features.numbers, positions))
        repeated = Lookup.of_codes(features.bins(positions), combinations, recipe.FEWEST_COMBINED)
        return replace(features, combinations=repeated)

    @property
    def full_width(self) -> int:
        return self.width + sum(each.loadings.shape[1] for each in self.wide + self.vectors)

    @cached_property
    def n_singles(self) -> int:
        """How many of the cells' positions come before the combinations."""
        return len(self.numbers) + len(self.codes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many knots or levels each of the cells' positions has."""
        return np.concatenate([self.numbers.sizes, self.codes.sizes, self.combinations.sizes])

    @property
    def term_counts(self) -> list[int]:
        return [text.count for text in self.texts] + [len(each.columns) for each in self.vectors]

    def read(self, rows: np.ndarray) -> Cells:
        positions = self._single_positions(self.with_components(rows))
        if len(self.combinations):
            positions = side_by_side(positions, self.combinations.locate(self.bins(positions)))
        terms = [text.weights(rows) for text in self.texts]
        return Cells(positions, terms + [every_cell(each.centred(rows)) for each in self.vectors])

    def with_components(self, rows: np.ndarray) -> np.ndarray:
        """The columns that the numbers and the codes read."""
        if not (blocks := self.wide + self.vectors) or not len(rows):
            return np.ascontiguousarray(rows)
        pieces = spans(len(rows), 1 + _CELLS_AT_ONCE // self.width)
        projected = [np.vstack([each.project(rows[span]) for span in pieces]) for each in blocks]
        return np.ascontiguousarray(np.hstack([rows, *projected]))

    def bins(self, positions: np.ndarray) -> np.ndarray:
        """What combinations read: the codes as they are, and each number in a few bins."""
        count = len(self.numbers)
        knots = self.numbers.starts[:-1] + (positions[:, :count] + 0.5).astype(np.int64)
        return side_by_side(self.knot_bins[knots], positions[:, count : self.n_singles])

    def owners(self) -> np.ndarray:
        """For each position, then each block of terms, the parts that the columns supply."""
        columns = sparse.eye_array(self.width, format="csr")
        blocks = [
            sparse.csr_array(np.square(each.loadings.T)) @ columns[each.columns]
            for each in self.wide + self.vectors
        ]
        sources = np.vstack([self.numbers.sources, self.codes.sources])
        single = _shared(sparse.vstack([columns, *blocks], "csr"), sources).toarray()
        terms = [text.slots for text in self.texts] + [each.columns for each in self.vectors]
        spread = [np.bincount(own, minlength=self.width) / len(own) for own in terms]
        return np.vstack([single, _shared(single, self.combinations.sources), *spread])

    def _single_positions(self, rows: np.ndarray) -> np.ndarray:
        numbers = self.numbers.locate(rows)
        return side_by_side(numbers, self.codes.locate(rows)) if len(self.codes) else numbers

    def to_state(self) -> dict[str, Any]:
        return {
            "wide": [each.to_state() for each in self.wide],
            "vectors": [each.to_state() for each in self.vectors],
            "texts": [each.to_state() for each in self.texts],
            "numbers": self.numbers.to_state(),
            "codes": self.codes.to_state(),
            "combinations": self.combinations.to_state(),
            "knot_bins": self.knot_bins,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Features":
        wide, vectors = (
            [MainDirections.from_state(each, width) for each in state[name]]
            for name in ("wide", "vectors")
        )
        texts = [Terms.from_state(each, width) for each in state["texts"]]
        full_width = width + sum(each.loadings.shape[1] for each in wide + vectors)
        numbers = Lookup.from_state(state["numbers"], full_width, codes=False)
        codes = Lookup.from_state(state["codes"], full_width, codes=True)
        combinations = Lookup.from_state(state["combinations"], len(numbers) + len(codes), True)
        knot_bins = floats(state["knot_bins"], numbers.knots.shape)
        return cls(wide, vectors, texts, numbers, codes, combinations, knot_bins, width)


def _knot_bins(numbers: Lookup, positions: np.ndarray) -> np.ndarray:
    """A common value has a bin to itself, and a thin tail still gets its share of the others."""
    bins, count = [np.zeros(0)], recipe.COMBINATION_BINS
    for own, size in zip(positions.T, numbers.sizes, strict=False):
        widths = np.sqrt(np.bincount((own + 0.5).astype(np.int64), minlength=size))
        for _ in range(count):
            widths = widths.clip(max=widths.sum() / min(count, size))
        bins.append(np.floor((widths.cumsum() - widths / 2) * count / widths.sum()))
    return np.concatenate(bins)


def _shared(owners: Any, sources: np.ndarray) -> Any:
    """A feature of two columns belongs half to each."""
    second = np.where(sources[:, 0] >= form.DIFFERENCE, sources[:, 2], sources[:, 1])
    return (owners[sources[:, 1]] + owners[second]) / 2


def _sources(rows: np.ndarray, roles: np.ndarray) -> tuple[list[Source], list[Source]]:
    """A category of two levels is a number, which can have a slope and join a direction."""
    numbers: list[Source] = []
    codes: list[Source] = []
    gap_patterns = set()
    for column, role in enumerate(roles.tolist()):
        if role in ("unused", "term"):
            continue
        values = rows[:, column]
        gaps = np.isnan(values)
        if role == "category":
            (codes if len(np.unique(values)) > 2 else numbers).append((form.LEVEL, column, 0))
            continue
        forms = [form.VALUE] * (role != "cycles")
        if gaps.any() and gaps.tobytes() not in gap_patterns:
            gap_patterns.add(gaps.tobytes())
            forms.append(form.GAP)
        if role in ("date", "cycles") and not gaps.all():
            span = np.ptp(values[~gaps])
            forms += [form.YEAR_SINE, form.YEAR_COSINE] * bool(span > 1.2 * form.YEAR)
            forms += [form.HOUR] * bool(span > 2 * form.DAY)
            codes += [(form.WEEKDAY, column, 0)] * bool(span > 14 * form.DAY)
        numbers += [(how, column, 0) for how in forms]
    return _varying(rows, numbers), _varying(rows, codes)


def _varying(rows: np.ndarray, sources: list[Source]) -> list[Source]:
    values = read(rows, sources)
    varies = np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)
    return [source for source, kept in zip(sources, varies, strict=True) if kept]


def _most_telling(
    rows: np.ndarray, sources: list[Source], signals: np.ndarray, count: int
) -> list[Source]:
    """The features whose levels, or eighths, explain the most of the signals beyond chance."""
    rows, signals = rows[: 4 * recipe.SAMPLE_ROWS], signals[:, : 4 * recipe.SAMPLE_ROWS]
    signals, gains = signals - signals.mean(axis=1, keepdims=True), []
    for source, values in zip(sources, read(rows, sources), strict=True):
        if source[0] != form.LEVEL:
            values = np.searchsorted(np.sort(values)[:: 1 + len(values) // 8], values)
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        explained = sum((np.bincount(codes, signal) ** 2 / counts).sum() for signal in signals)
        gains.append(explained - signals.var(axis=1).sum() * (len(counts) - 1))
    return [sources[k] for k in np.sort(np.argsort(-np.array(gains), kind="stable")[:count])]
