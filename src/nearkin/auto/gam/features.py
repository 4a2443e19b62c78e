"""Features: what the additive model and the metric read of an encoded row.

A feature is a *number* or a *category*. It is computed from one or two coordinates, as its
*source* says, and then replaced by its *position*: for a number its place among some knots, which
are training values, and for a category the index of its level. So features have no gaps, no dates
and no units, and a model interpolates between knots by looking up a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearkin.auto import recipe
from nearkin.auto.training_set import TrainingSet
from nearkin.core.arrays import side_by_side
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.core.pca import principal_axes
from nearkin.core.threads import spans
from nearkin.distance import TAILS, Scaling, inlier_range
from nearkin.kernels.learning import lookup
from nearkin.table.encoded import Encoded

_CELLS_AT_ONCE = 1 << 20

Source = tuple[int, int, int]  # a form, such as `lookup.RATIO`, and the two columns that it reads


class ChangePoint(NamedTuple):
    """A feature that says whether a number is above a threshold between two of its values."""

    source: Source
    below: float
    above: float


def feature_values(rows: np.ndarray, sources: Sequence[Source] | np.ndarray) -> np.ndarray:
    """The values of the features that the sources describe, as (features, rows)."""
    values = np.empty((len(sources), len(rows)))
    lookup.read(np.ascontiguousarray(rows), np.array(sources, np.int64).reshape(-1, 3), values)
    return values


@dataclass(frozen=True, eq=False)
class Knots:
    """Some features with their knots or levels: feature i has `values[starts[i]:starts[i + 1]]`."""

    sources: Annotated[np.ndarray, Integers("features", 3)]
    starts: Annotated[np.ndarray, Integers(None)]
    values: Annotated[np.ndarray, Floats(None)]
    fallbacks: Annotated[np.ndarray, Floats("features", least=0)]  # for a gap or an unseen level

    @classmethod
    def of_numbers(
        cls, rows: np.ndarray, sources: Sequence[Source], jumps: Sequence[ChangePoint] = ()
    ) -> Self:
        """Knots at quantiles. A gap stands at the median, and a third level between two."""
        most = int(np.clip(len(rows) // recipe.ROWS_PER_KNOT, 8, recipe.MOST_KNOTS))
        given = [None] * len(sources) + [np.array([jump.below, jump.above]) for jump in jumps]
        sources = [*sources, *(jump.source for jump in jumps)]
        all_knots, fallbacks = [], []
        for source, values, own in zip(sources, feature_values(rows, sources), given, strict=True):
            ordered = np.sort(values[~np.isnan(values)])
            knots = quantile_knots(ordered, most) if own is None else own
            median = np.interp(ordered[len(ordered) // 2], knots, np.arange(len(knots)))
            all_knots.append(knots)
            fallbacks.append(0.5 if source[0] == lookup.LEVEL else median)
        return cls._of(sources, all_knots, fallbacks)

    @classmethod
    def of_categories(cls, rows: np.ndarray, sources: Sequence[Source], fewest: int = 1) -> Self:
        """The levels that have `fewest` rows. Any other comes after the last."""
        counted = [np.unique(own, return_counts=True) for own in feature_values(rows, sources)]
        levels = [own[counts >= min(fewest, counts.max())] for own, counts in counted]
        return cls._of(sources, levels, [len(own) for own in levels])

    @classmethod
    def _of(cls, sources: Sequence[Source], knots: list[np.ndarray], fallbacks: Any) -> Self:
        return cls(
            np.array(sources, np.int64).reshape(-1, 3),
            np.cumsum([0, *map(len, knots)]),
            np.concatenate([[], *knots]),
            np.array(fallbacks, np.float64),
        )

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many knots or levels each feature has."""
        return np.diff(self.starts)

    def followed_by(self, more: Self) -> Self:
        sources, values = np.vstack([self.sources, more.sources]), [self.values, more.values]
        starts = np.append(self.starts, self.starts[-1] + more.starts[1:])
        fallbacks = np.append(self.fallbacks, more.fallbacks)
        return type(self)(sources, starts, np.concatenate(values), fallbacks)

    def run(self, start: int, stop: int) -> Self:
        """Some consecutive features."""
        starts, own = self.starts[start : stop + 1], slice(start, stop)
        values = self.values[starts[0] : starts[-1]]
        return type(self)(self.sources[own], starts - starts[0], values, self.fallbacks[own])

    def locate(self, rows: np.ndarray) -> np.ndarray:
        """The rows' positions, as (rows, features)."""
        positions = np.empty((len(rows), len(self.sources)), np.float32)
        lookup.locate(rows, self.sources, self.starts, self.values, self.fallbacks, positions)
        return positions

    def standardised(self, positions: np.ndarray) -> list[np.ndarray]:
        """Each number's knots as robust z-scores, which turn logarithmic far out in the tails."""
        nearest = positions[: recipe.SAMPLE_ROWS].round().astype(np.int64)
        scaling, all_knots = Scaling.fit(self.values[self.starts[:-1] + nearest], TAILS), []
        for number, knots in enumerate(np.split(self.values, self.starts[1:])[:-1]):
            scores = Scaling(scaling.centres[number], scaling.spreads[number], TAILS).z_scores(
                knots
            )
            straight = scores.clip(-recipe.STRAIGHT, recipe.STRAIGHT)
            all_knots.append(straight + np.arcsinh(scores - straight) / 2)
        return all_knots

    def check(self) -> None:
        require(len(self.starts) == len(self) + 1 and self.starts[-1] == len(self.values))
        require(np.all(self.sizes > 0) and np.all(self.fallbacks <= self.sizes))
        require(np.all(self.sources[:, 0] <= lookup.COMBINATION))

    def check_reads(self, width: int, numbers: bool) -> None:
        """Refuse features that read past `width` columns, or numbers that pass their last knot."""
        require(np.all(self.sources[:, 1:] < width))
        require(not numbers or np.all(self.fallbacks <= self.sizes - 1))


def quantile_knots(ordered: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the values: half spread evenly over the rows, the rest over the levels."""

    def evenly(values: np.ndarray, count: int) -> np.ndarray:
        return values[np.linspace(0, len(values) - 1, count).round().astype(np.int64)]

    levels = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(levels) <= most:
        return levels
    by_rows = np.unique(evenly(ordered, most // 2))
    return np.union1d(by_rows, evenly(levels, most - len(by_rows) + 2))


@dataclass(frozen=True, eq=False)
class Components:
    """The principal components of many `columns`, each first clipped. A gap is at the mean."""

    columns: Annotated[np.ndarray, Integers("columns")]
    lows: Annotated[np.ndarray, Floats("columns")]
    means: Annotated[np.ndarray, Floats("columns")]
    highs: Annotated[np.ndarray, Floats("columns")]
    units: Annotated[np.ndarray, Floats("columns", least=POSITIVE)]
    loadings: Annotated[np.ndarray, Floats("columns", None)]

    @classmethod
    def fit(cls, rows: np.ndarray, columns: np.ndarray, count: int, same_unit: bool) -> Self:
        """Scaled by ranges, and not by spreads, so that a seldom lit pixel stays faint."""
        rows, bounds = rows[: recipe.SAMPLE_ROWS], []
        for values in rows[:, columns].T:
            known = np.zeros(1) if np.isnan(values).all() else values[~np.isnan(values)]
            low, high = np.clip(inlier_range(known, TAILS), -1e300, 1e300)
            bounds.append((low, (known.clip(low, high) / len(known)).sum(), high))
        lows, means, highs = np.array(bounds).T.copy()
        units = np.full(len(columns), (highs - lows).max()) if same_unit else highs - lows
        scaled = cls(columns, lows, means, highs, np.where(units > 0, units, 1), np.zeros(0))
        axes = principal_axes(scaled.centred(rows).toarray(), count)[0]
        return replace(scaled, loadings=axes.T.copy())

    def centred(self, rows: np.ndarray) -> sparse.csr_array:
        """The scaled columns. A sparse product rounds alike for any batch, unlike one by BLAS."""
        clipped = rows[:, self.columns].clip(self.lows, self.highs)
        values = np.nan_to_num((clipped - self.means) / self.units, copy=False)
        count, width = values.shape
        places = np.tile(np.arange(width, dtype=np.int32), count)
        return sparse.csr_array(
            (values.ravel(), places, np.arange(count + 1) * width), values.shape
        )

    def project(self, rows: np.ndarray) -> np.ndarray:
        """The rows' coordinates along the components."""
        return self.centred(rows) @ self.loadings


class Text(NamedTuple):
    """A column of text whose terms the additive model reads."""

    coordinate: Annotated[int, Integers()]  # the key of its block in `Encoded.terms`
    n_terms: Annotated[int, Integers()]


class FeatureRows(NamedTuple):
    """The features of some rows."""

    positions: np.ndarray  # of the numbers, the categories, and then the crosses
    terms: list[sparse.csr_array]  # of each text, and then the coordinates of each long vector

    def take(self, rows: np.ndarray | slice) -> "FeatureRows":
        return FeatureRows(self.positions[rows], [own[rows] for own in self.terms])


@dataclass(frozen=True, eq=False)
class Features:
    """All the features of a model.

    `numbers` and `categories` read the encoded coordinates, followed by the principal components.
    A feature *cross* reads two earlier features, and has a level for each pair of their levels or
    bins. Since one of the two may be a cross, it can tell how three or more columns act together.
    """

    wide: list[Components]  # of a wide table's numbers, if it is one
    vectors: list[Components]
    texts: list[Text]
    numbers: Knots
    categories: Knots
    crosses: Knots
    knot_bins: Annotated[np.ndarray, Floats(None)]  # each knot's bin in a cross
    width: Annotated[int, Integers(least=1)]  # of the encoded rows

    @classmethod
    def fit(cls, training: TrainingSet, responses: np.ndarray) -> Self:
        """The features that vary; if they are too many, those that tell most of the responses."""
        rows, roles = training.rows, np.array([each.role for each in training.coordinates], object)
        terms = sorted(training.encoded.terms.items())
        texts = [Text(at, block.shape[1]) for at, block in terms if roles[at] == "part"]
        wide, vectors = [], []
        for parts in training.blocks():
            if len(parts) > recipe.VECTOR_COMPONENTS:
                vectors.append(
                    Components.fit(rows, parts, recipe.VECTOR_COMPONENTS, same_unit=True)
                )
                roles[parts] = "unused"
        numbers, categories = _sources(rows, roles)
        if len(numbers) > recipe.MOST_NUMBERS:
            columns = np.array([at for form, at, _ in numbers if form <= lookup.LEVEL], np.int64)
            wide = [Components.fit(rows, columns, recipe.WIDE_COMPONENTS, same_unit=False)]
            numbers = _most_informative(rows, numbers, responses, recipe.WIDE_NUMBERS)
        if len(categories) > recipe.MOST_CATEGORIES:
            categories = _most_informative(rows, categories, responses, recipe.MOST_CATEGORIES)
        none = Knots.of_categories(rows, [])
        bare = cls(wide, vectors, texts, none, none, none, np.zeros(0), len(roles))
        numbers += [(lookup.VALUE, column, 0) for column in range(bare.width, bare.full_width)]
        return bare.with_sources(rows, numbers, categories)

    def with_sources(
        self,
        rows: np.ndarray,
        numbers: Sequence[Source],
        categories: Sequence[Source],
        jumps: Sequence[ChangePoint] = (),
    ) -> Self:
        """With these features instead, and no cross. Knots and levels come from `rows`."""
        rows = self.with_components(rows)
        features = replace(
            self,
            numbers=Knots.of_numbers(rows, numbers, jumps),
            categories=Knots.of_categories(rows, categories),
            crosses=Knots.of_categories(rows, []),
        )
        positions = features._single_positions(rows)
        return replace(features, knot_bins=_knot_bins(features.numbers, positions))

    def with_crosses(self, positions: np.ndarray, sources: Sequence[Source]) -> Self:
        """With more crosses of the features that it has, whose `positions` give their levels."""
        more = Knots.of_categories(self.binned(positions), sources, recipe.FEWEST_CROSSED)
        return replace(self, crosses=self.crosses.followed_by(more))

    @property
    def full_width(self) -> int:
        """The number of encoded coordinates and principal components."""
        return self.width + sum(each.loadings.shape[1] for each in self.wide + self.vectors)

    @cached_property
    def n_singles(self) -> int:
        """The number of features that are not crosses."""
        return len(self.numbers) + len(self.categories)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many knots or levels each feature has."""
        return np.concatenate([self.numbers.sizes, self.categories.sizes, self.crosses.sizes])

    @property
    def term_counts(self) -> list[int]:
        """The width of each block of terms."""
        return [text.n_terms for text in self.texts] + [len(own.columns) for own in self.vectors]

    def read(self, rows: Encoded) -> FeatureRows:
        """The features of encoded rows."""
        positions = self._single_positions(self.with_components(rows.matrix))
        for layer in self._cross_layers:
            positions = side_by_side(positions, layer.locate(self.binned(positions)))
        terms = [rows.terms[text.coordinate] for text in self.texts]
        return FeatureRows(positions, terms + [own.centred(rows.matrix) for own in self.vectors])

    def with_components(self, rows: np.ndarray) -> np.ndarray:
        """The encoded rows followed by their principal components."""
        if not (blocks := self.wide + self.vectors) or not len(rows):
            return np.ascontiguousarray(rows)
        pieces = spans(len(rows), 1 + _CELLS_AT_ONCE // self.width)
        projected = [np.vstack([each.project(rows[span]) for span in pieces]) for each in blocks]
        return np.ascontiguousarray(np.hstack([rows, *projected]))

    def binned(self, positions: np.ndarray) -> np.ndarray:
        """What crosses read: each number in one of a few bins, and all else as it is."""
        count = len(self.numbers)
        knots = self.numbers.starts[:-1] + (positions[:, :count] + 0.5).astype(np.int64)
        return side_by_side(self.knot_bins[knots], positions[:, count:])

    def coordinate_shares(self) -> np.ndarray:
        """(features and then blocks of terms, coordinates): how much of each a coordinate makes."""
        columns = sparse.eye_array(self.width, format="csr")
        components = [
            sparse.csr_array(np.square(each.loadings.T)) @ columns[each.columns]
            for each in self.wide + self.vectors
        ]
        sources = np.vstack([self.numbers.sources, self.categories.sources])
        shares = _halves(sparse.vstack([columns, *components], "csr"), sources).toarray()
        blocks = [[text.coordinate] for text in self.texts] + [own.columns for own in self.vectors]
        terms = [np.bincount(own, minlength=self.width) / len(own) for own in blocks]
        for layer in self._cross_layers:
            shares = np.vstack([shares, _halves(shares, layer.sources)])
        return np.vstack([shares, *terms])

    @cached_property
    def members(self) -> list[frozenset[int]]:
        """For each feature, the numbers and categories that it is made of."""
        members = [frozenset([single]) for single in range(self.n_singles)]
        for _, first, second in self.crosses.sources.tolist():
            members.append(members[first] | members[second])
        return members

    def check(self) -> None:
        require(all(np.all(each.columns < self.width) for each in self.wide + self.vectors))
        require(self.knot_bins.shape == self.numbers.values.shape)
        self.numbers.check_reads(self.full_width, numbers=True)
        self.categories.check_reads(self.full_width, numbers=False)
        earlier = self.n_singles + np.arange(len(self.crosses))
        require(np.all(self.crosses.sources[:, 1:] < earlier[:, None]))

    @cached_property
    def _cross_layers(self) -> list[Knots]:
        """The crosses in runs, each of which reads only features from before it."""
        starts = [0]
        for place, read in enumerate(self.crosses.sources[:, 1:].max(axis=1).tolist()):
            if read >= self.n_singles + starts[-1]:
                starts.append(place)
        runs = pairwise([*starts, len(self.crosses)])
        return [self.crosses.run(start, stop) for start, stop in runs if stop > start]

    def _single_positions(self, rows: np.ndarray) -> np.ndarray:
        numbers = self.numbers.locate(rows)
        if not len(self.categories):
            return numbers
        return side_by_side(numbers, self.categories.locate(rows))


def _sources(rows: np.ndarray, roles: np.ndarray) -> tuple[list[Source], list[Source]]:
    """The numbers and the categories that the coordinates give, by their roles.

    A category of two levels counts as a number, so that it can have a slope and join a direction.
    A column with gaps also gives a missing-value indicator, and a date gives its cycles.
    """
    numbers: list[Source] = []
    categories: list[Source] = []
    gap_patterns = set()
    for column, role in enumerate(roles.tolist()):
        if role == "unused":
            continue
        values = rows[:, column]
        gaps = np.isnan(values)
        if role == "category":
            kind = categories if len(np.unique(values)) > 2 else numbers
            kind.append((lookup.LEVEL, column, 0))
            continue
        forms = [] if role == "cycles" else [lookup.VALUE]
        if gaps.any() and gaps.tobytes() not in gap_patterns:
            gap_patterns.add(gaps.tobytes())
            forms.append(lookup.GAP)
        span = np.ptp(values[~gaps]) if role in ("date", "cycles") and not gaps.all() else 0
        if span > 1.2 * lookup.YEAR:
            forms += [lookup.YEAR_SINE, lookup.YEAR_COSINE]
        if span > 2 * lookup.DAY:
            forms.append(lookup.HOUR)
        if span > 14 * lookup.DAY:
            categories.append((lookup.WEEKDAY, column, 0))
        numbers += [(form, column, 0) for form in forms]
    return _varying(rows, numbers), _varying(rows, categories)


def _varying(rows: np.ndarray, sources: list[Source]) -> list[Source]:
    values = feature_values(rows, sources)
    varies = np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)
    return [source for source, kept in zip(sources, varies, strict=True) if kept]


def _most_informative(
    rows: np.ndarray, sources: list[Source], responses: np.ndarray, count: int
) -> list[Source]:
    """The best features by a one-way analysis of variance, over their levels or their eighths."""
    rows, responses = rows[: 4 * recipe.SAMPLE_ROWS], responses[:, : 4 * recipe.SAMPLE_ROWS]
    responses, gains = responses - responses.mean(axis=1, keepdims=True), []
    for source, values in zip(sources, feature_values(rows, sources), strict=True):
        if source[0] != lookup.LEVEL:
            values = np.searchsorted(np.sort(values)[:: 1 + len(values) // 8], values)
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        explained = sum((np.bincount(codes, own) ** 2 / counts).sum() for own in responses)
        gains.append(explained - responses.var(axis=1).sum() * (len(counts) - 1))
    return [sources[k] for k in np.sort(np.argsort(-np.array(gains), kind="stable")[:count])]


def _knot_bins(numbers: Knots, positions: np.ndarray) -> np.ndarray:
    """Each knot's bin. Each of a few values has its own, and so has a common one among many."""
    bins, count = [np.zeros(0)], recipe.CROSS_BINS
    for own, size in zip(positions.T, numbers.sizes, strict=False):
        if size <= recipe.FEW_VALUES:
            bins.append(np.arange(size))
            continue
        # By the root of the rows, so that a thin tail still gets its share
        widths = np.sqrt(np.bincount((own + 0.5).astype(np.int64), minlength=size))
        for _ in range(count):
            widths = widths.clip(max=widths.sum() / min(count, size))
        bins.append(np.floor((widths.cumsum() - widths / 2) * count / widths.sum()))
    return np.concatenate(bins)


def _halves(shares: Any, sources: np.ndarray) -> Any:
    """The `shares` of what each source reads. A feature of two columns belongs half to each."""
    second = np.where(sources[:, 0] >= lookup.DIFFERENCE, sources[:, 2], sources[:, 1])
    return (shares[sources[:, 1]] + shares[second]) / 2
