"""Outliers: rows that are far from their neighbours, alone or as a small cluster.

Outliers that come together are each other's neighbours, so a row is measured at three scales:

- Its distance to the 5 nearest rows names a lone outlier, and scores it.
- Its distance to the nearest 4% of the rows names the members of a small cluster that lies apart.
- Its distance to the *core*, the dense and central rows, scores a larger cluster as well. It names
  no row, since a legitimate minority is far from the core too.

The two wider scales search a sample of fixed size, so their cost is linear in the rows.

The distance is the default one. A fitted model's would mute the columns that do not predict and
flatten extreme values, and so hide the very cells that an audit is for. To make those cells stand
out, the tails are not compressed, and differences are squared wherever a row is named.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.core.display import printable
from nearkin.core.threads import spans
from nearkin.distance import TAILS, ScaledSpace, Tails
from nearkin.explain.rows import Row
from nearkin.insight.audit.findings import OUTLIER, Finding
from nearkin.search import Index, LeaveOut
from nearkin.table import Coordinate, Schema
from nearkin.validation.duplicates import fingerprints

# A column that is nearly always 0 is not winsorised. That would shrink its spread until most of its
# other values were outliers.
_TAILS = replace(TAILS, trims_sparse=False, linear_up_to=None, farthest=1e100)
_NEIGHBORS, _CORE_NEIGHBORS = 5, 10
_SAMPLE = 2048  # rows that stand for the table at the wider scales
_SMALL = 0.04  # the largest share of the rows that is a cluster of outliers, and not a minority
_QUERIES_AT_ONCE = 1 << 15
_NORMAL_IQR = 1.349  # in standard deviations
_FENCE = 3.0  # Tukey's fence: interquartile ranges above the upper quartile, on a log scale
# How much farther than usual a row is, as the standard deviations by which one cell would be off.
_LEAST_EXCESS = 2.5  # below this it is never an outlier
_CLEAR_EXCESS = 6.0  # above this it is one even inside the fence, if it is among the farthest 1%
_IN_A_CLUSTER = "It is in a small cluster, and the nearest ordinary rows"


def find_outliers(
    schema: Schema,
    rows: np.ndarray,
    equals: np.ndarray,
    checked: int,
    row_at: Callable[[int], Row],
    device: str,
) -> tuple[np.ndarray, list[Finding]]:
    """The scores of the first `checked` rows, and the outliers among them from the highest down.

    A score is the row's mean distance to its neighbours or to the core, over the usual such
    distance, whichever is more. `equals` has a number for each row, which equal rows share.
    """
    _, first, places = np.unique(equals, return_index=True, return_inverse=True)
    if len(first) < 3:
        return np.ones(checked), []
    # In the order of their hashes, the first rows are a sample that no sorting of the table biases.
    order = np.argsort(fingerprints(rows[first]), kind="stable")
    first, places = first[order], np.argsort(order)[places]
    distinct = rows[first]  # or duplicates would vouch for each other
    asked, places = np.unique(places[:checked], return_inverse=True)

    coordinates = _with_binary_categories(schema.coordinates, distinct)
    points, width = _Points.euclidean(coordinates, distinct, _TAILS, device), len(schema.used)
    k = min(_NEIGHBORS, len(first) - 1)
    distances, nearest = points.nearest(asked, np.arange(len(first)), k)
    distances = distances.mean(axis=1)
    if not distances.any():
        return np.ones(checked), []
    usual, limit = _usual(distances), _limit(distances, width)
    to_core = _to_core(_Points.manhattan(coordinates, distinct, device), asked)
    scores = np.maximum(distances / usual, to_core / _usual(to_core))[places]

    # A small cluster is winsorised, or it would hide by widening the spread of its own columns.
    winsorised = _Points.euclidean(coordinates, distinct, replace(_TAILS, trimmed=_SMALL), device)
    apart = _apart(winsorised, width)
    alone = distances > limit
    clustered = ~alone & apart[asked] & apart[nearest[:, 0]]
    if clustered.any():  # their witnesses lie outside the cluster
        beyond, witnesses = points.nearest(asked[clustered], np.flatnonzero(~apart), k)
        distances[clustered], nearest[clustered] = beyond.mean(axis=1), witnesses

    outliers, named = [], np.flatnonzero((alone | clustered)[places])
    for row in named[np.argsort(-scores[named], kind="stable")].tolist():
        place, others = places[row], nearest[places[row]]
        subject = "Its nearest rows" if alone[place] else _IN_A_CLUSTER
        coordinate = points.most_unlike(asked[place], others)
        why = _contrast(schema, coordinate, rows[row], distinct[others])
        reason = f"{subject} are {distances[place] / usual:,.1f} times as far as usual. {why}"
        neighbors = list(map(row_at, first[others].tolist()))
        score = float(scores[row])
        outliers.append(Finding.of(row_at(row), OUTLIER, score, None, reason, neighbors))
    return scores, outliers


@dataclass(frozen=True, eq=False)
class _Points:
    """The distinct rows under one distance. Its methods know a row by its number."""

    space: ScaledSpace
    values: np.ndarray
    squared: bool
    device: str

    @classmethod
    def euclidean(
        cls, coordinates: Sequence[Coordinate], rows: np.ndarray, tails: Tails, device: str
    ) -> "_Points":
        """With squared differences, in which one extreme cell stands out."""
        space = ScaledSpace.fit(rows, coordinates, tails, squared=True)
        return cls(space, space.points(rows), squared=True, device=device)

    @classmethod
    def manhattan(
        cls, coordinates: Sequence[Coordinate], rows: np.ndarray, device: str
    ) -> "_Points":
        """With absolute differences, in which many columns that are a little off add up.

        A number's spread is Silverman's: the lesser of its standard deviation and what its
        quartiles imply. A cluster of outliers inflates the first, but hardly the second.
        """
        space = ScaledSpace.fit(rows, coordinates, _TAILS)
        values = space.points(rows)
        for own, column in zip(coordinates, values.T, strict=True):
            if own.role not in ("category", "part") and len(known := column[~np.isnan(column)]):
                spread = np.ptp(np.quantile(known, [0.25, 0.75])) / _NORMAL_IQR
                if 1 / _TAILS.farthest < spread < 1:
                    column /= spread
        return cls(space, values, squared=False, device=device)

    def __len__(self) -> int:
        return len(self.values)

    def stored(self, rows: np.ndarray) -> Index:
        """A search index of these rows."""
        values = self.values[rows]
        # A stored row's missing number lies at the centre, or it would be near every extreme value.
        values[np.isnan(values) & self.space.is_number] = 0
        return Index(values, self.space.metric, device=self.device)

    def nearest(
        self, asked: np.ndarray, among: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distances and numbers of each asked row's k nearest `among` some, besides itself."""
        distances, places = self.stored(among).nearest(
            self.values[asked], k, LeaveOut(among, asked)
        )
        distances[~np.isfinite(distances)] = 0  # a row of gaps gives no sign of being far
        return np.sqrt(distances) if self.squared else distances, among[places]

    def radii(self, count: int, share: float) -> np.ndarray:
        """How far each of the first rows must reach to take in this share of the others."""
        sample = np.arange(min(len(self), _SAMPLE))
        k = min(max(int(share * len(sample)), _NEIGHBORS), len(sample) - 1)
        rows, blocks = np.arange(count), spans(count, _QUERIES_AT_ONCE)
        return np.concatenate([self.nearest(rows[own], sample, k)[0].max(axis=1) for own in blocks])

    def most_unlike(self, row: int, others: np.ndarray) -> int:
        """The coordinate that adds most to a row's distances from some others."""
        every = np.arange(len(others))[None]
        parts = np.asarray(self.stored(others).column_shares(self.values[row][None], every))
        return int(parts[0].sum(axis=0).argmax())


def _to_core(points: _Points, asked: np.ndarray) -> np.ndarray:
    """Each asked row's mean distance to its nearest rows in the core of the sample."""
    near, far = (points.radii(min(len(points), _SAMPLE), share) for share in (_SMALL, 0.5))
    # A tight cluster can be the densest part of a table, but it is far from most of the rows.
    core = np.flatnonzero((near <= np.median(near)) & (far <= np.quantile(far, 0.75)))
    return points.nearest(asked, core, min(_CORE_NEIGHBORS, len(core) - 1))[0].mean(axis=1)


def _apart(points: _Points, width: int) -> np.ndarray:
    """Which rows have few others around them, and a wide empty gap between them and the rest.

    As in DBSCAN, a row that short steps connect to a dense region belongs to it. So a long tail,
    which is sparse but has no gap, is not apart.
    """
    radii = points.radii(len(points), _SMALL)
    gap = _limit(radii, width)
    apart = radii > gap
    reached = np.flatnonzero(~apart)
    while len(reached) and len(left := np.flatnonzero(apart)):
        reached = left[points.nearest(left, reached, 1)[0][:, 0] <= gap]
        apart[reached] = False
    return apart


def _usual(distances: np.ndarray) -> float:
    """The median of the distances that are not 0."""
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _limit(distances: np.ndarray, width: int) -> float:
    """The distance past which a row is an outlier, among `width` columns."""
    if not distances.any():
        return np.inf
    low, usual, high, top = np.quantile(distances[distances > 0], [0.25, 0.5, 0.75, 0.99])
    least, clear = np.hypot(usual, np.array([_LEAST_EXCESS, _CLEAR_EXCESS]) / np.sqrt(width))
    with np.errstate(over="ignore"):
        fence = high * (high / low) ** _FENCE
    # The fence alone is too tight where rows are dense, and too loose where density varies widely.
    return float(np.clip(fence, least, max(clear, top)))


def _with_binary_categories(
    coordinates: Sequence[Coordinate], rows: np.ndarray
) -> list[Coordinate]:
    """The coordinates, with a column of only two values as a category.

    As a number, the rarer of the two would lie many spreads out, and outweigh a real fault.
    """
    return [
        own._replace(role="category") if own.role != "part" and _is_binary(values) else own
        for own, values in zip(coordinates, rows.T, strict=True)
    ]


def _is_binary(values: np.ndarray) -> bool:
    """Whether there are at most two values, besides gaps."""
    return len(np.unique(values[~np.isnan(values)])) <= 2


def _contrast(schema: Schema, place: int, row: np.ndarray, others: np.ndarray) -> str:
    """A sentence that sets the row's cell against its neighbours' median or commonest other one."""
    column, name, role = schema.coordinates[place]
    others = others[~np.isnan(others[:, place]) & (others[:, place] != row[place])]
    if not len(others):
        return f"They lack its {printable(name, 40)}."
    _, first, counts = np.unique(others[:, place], return_index=True, return_counts=True)
    middle = np.argsort(others[:, place])[len(others) // 2]
    usual = others[first[counts.argmax()] if role == "category" else middle]
    own, theirs = (
        printable(schema.used[column].spell(schema.blocks(each)[column]), 30)
        for each in (row, usual)
    )
    if not own or own == theirs:
        return f"Its {printable(name, 40)} is unlike theirs."
    return f"Its {printable(name, 40)} is {own}, against their {theirs}."
