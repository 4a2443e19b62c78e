"""One member of the ensemble: where it puts the rows, and how it weighs each axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.features.views import Views
from nearkin.core.arrays import floats, whole_numbers
from nearkin.core.codec import require
from nearkin.kernels.learning import warp
from nearkin.kernels.learning.float_lanes import LANES, aligned_zeros, padded
from nearkin.kernels.learning.local_fit import CAP, VOTE
from nearkin.search import Index, fit_metric

UNCAPPED = 1e20


@dataclass(frozen=True, eq=False)
class Member:
    """Its axes are the warped numbers among its `views`, its `directions`, then its codes."""

    views: np.ndarray  # ascending, so numbers come first
    heights: np.ndarray  # (numbers, knots + 1): where each knot lands
    directions: np.ndarray  # (directions, numbers)
    weights: np.ndarray  # (3, axes): in the vote, in the kernel and as a slope
    settings: np.ndarray  # the ridge and the curvature
    head: np.ndarray

    @property
    def n_axes(self) -> int:
        return self.weights.shape[1]

    @property
    def is_code(self) -> np.ndarray:
        return np.arange(self.n_axes) >= len(self.heights) + len(self.directions)

    @cached_property
    def view_places(self) -> np.ndarray:
        return self.views.astype(np.uint32)

    @cached_property
    def padded_directions(self) -> np.ndarray:
        """A vector per number, as the kernels take them."""
        directions = aligned_zeros(padded(len(self.heights)), LANES)
        directions[: len(self.heights), : len(self.directions)] = self.directions.T
        return directions

    def padded_weights(self, width: int) -> np.ndarray:
        """As the kernels take them."""
        weights = np.zeros((4, width), np.float32)
        weights[:CAP, : self.n_axes], weights[CAP] = self.weights, 1
        weights[CAP, : len(self.heights) + len(self.directions)] = UNCAPPED
        return weights

    def place(self, positions: np.ndarray, rows: np.ndarray, points: np.ndarray, at: int) -> None:
        """Fill `points[:, at]`, which must hold finite numbers."""
        warp.place(
            positions, rows, self.view_places, self.heights, self.padded_directions,
            len(self.directions), at, points, np.empty(LANES, np.float32),
        )  # fmt: skip

    def points(self, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        points = aligned_zeros(len(rows), 1, padded(self.n_axes))
        self.place(positions, rows, points, 0)
        return np.ascontiguousarray(points[:, 0, : self.n_axes])

    def index(self, points: np.ndarray) -> Index:
        """A search by this member's own distance, which only learning makes."""
        return weighted_index(points, self.weights[VOTE], self.is_code, 1)

    def to_state(self) -> dict[str, Any]:
        names = ("views", "heights", "directions", "weights", "settings", "head")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Any], views: Views, head_size: int) -> "Member":
        own = whole_numbers(state["views"], (None,), 0, views.width)
        numbers = own[own < views.n_numbers]
        heights = floats(state["heights"], (len(numbers), None), np.float32)
        directions = floats(state["directions"], (None, len(numbers)), np.float32)
        weights = floats(state["weights"], (3, len(own) + len(directions)), np.float32, least=0)
        require(len(own) and len(directions) <= LANES and np.all(np.diff(own) > 0))
        require(np.all(views.knot_counts[numbers] < heights.shape[1]))
        settings = floats(state["settings"], (2,), np.float32, least=1e-6)
        return cls(own, heights, directions, weights, settings, floats(state["head"], (head_size,)))


def merged(members: list[Member]) -> Member:
    """One member whose distances are about the mean of theirs, and that is no slower than they."""
    views = np.unique(np.concatenate([own.views for own in members]))
    n_numbers = len(set().union(*(own.views[: len(own.heights)] for own in members)))
    n_directions = max(len(own.directions) for own in members)
    weights = np.zeros((3, len(views) + n_directions))
    heights = np.zeros((n_numbers, members[0].heights.shape[1]))
    directions = np.zeros((n_directions, n_numbers))
    for own in members:
        numbers, codes = np.split(np.searchsorted(views, own.views), [len(own.heights)])
        turned, votes = np.arange(len(own.directions)), own.weights[VOTE, :, None]
        weights[:, np.concatenate([numbers, n_numbers + turned, n_directions + codes])] += (
            own.weights
        )
        heights[numbers] += votes[: len(numbers)] * own.heights
        directions[np.ix_(turned, numbers)] += votes[len(numbers) + turned] * own.directions
    heights /= weights[VOTE, :n_numbers, None]
    directions /= weights[VOTE, n_numbers : n_numbers + n_directions, None]
    room = padded(max(own.n_axes for own in members)) - n_directions
    kept = np.zeros(len(views), bool)
    kept[np.argsort(-view_sizes(weights[VOTE], directions), kind="stable")[:room]] = True
    axes = np.insert(kept, n_numbers, np.ones(n_directions, bool))
    return Member(
        views[kept],
        heights[kept[:n_numbers]].astype(np.float32),
        np.ascontiguousarray(directions[:, kept[:n_numbers]], np.float32),
        np.ascontiguousarray(weights[:, axes] / len(members), np.float32),
        np.exp(np.mean([np.log(own.settings) for own in members], axis=0)),
        np.mean([own.head for own in members], axis=0),
    )


def view_sizes(weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """From the axes' weights to the views', counting what the directions draw from each."""
    n_directions, n_numbers = directions.shape
    numbers, turned, codes = np.split(weights, [n_numbers, n_numbers + n_directions])
    return np.append(numbers + (turned[:, None] * np.square(directions)).sum(axis=0), codes)


def weighted_index(
    points: np.ndarray, weights: np.ndarray, is_code: np.ndarray, n_jobs: int | None
) -> Index:
    """A search by weighted absolute differences and mismatches."""
    columns = np.where(is_code, "mismatch", "absolute")
    metric = fit_metric("gower", points[:1], columns=columns, weights=weights, ranges=1, typical=1)
    return Index(points, metric, "auto", n_jobs)
