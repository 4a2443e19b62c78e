"""Embeddings: where each member puts a row, and the one metric in which neighbours are sought.

A member's *axes* are its numbers, each through a learned increasing *warp*; then a few linear
*directions* among those; then its categories. Its distance is a weighted sum over the axes of
absolute differences and mismatches.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from nearkin.auto.metric.inputs import Inputs
from nearkin.core.codec import Floats, Integers, require
from nearkin.kernels.learning import warp
from nearkin.kernels.learning.float_lanes import LANES, aligned_zeros, padded
from nearkin.kernels.learning.local_fit import CAP, VOTE
from nearkin.search import Index, fit_metric

UNCAPPED = 1e20


@dataclass(frozen=True, eq=False)
class Member:
    """One member of the ensemble: its embedding, and how it votes there."""

    inputs: Annotated[np.ndarray, Integers(None)]  # those that it uses, ascending: numbers first
    heights: Annotated[np.ndarray, Floats("numbers", None, dtype=np.float32)]  # the warped knots
    directions: Annotated[np.ndarray, Floats(None, "numbers", dtype=np.float32)]
    # Each axis's weight in the vote, in the ridge fit's kernel, and in that kernel's linear term
    weights: Annotated[np.ndarray, Floats(3, None, least=0, dtype=np.float32)]
    settings: Annotated[np.ndarray, Floats(2, least=1e-6, dtype=np.float32)]  # ridge, curvature
    head: Annotated[np.ndarray, Floats(None)]  # the weights of its head

    @property
    def n_axes(self) -> int:
        return self.weights.shape[1]

    @property
    def is_category(self) -> np.ndarray:
        """For each axis."""
        return np.arange(self.n_axes) >= len(self.heights) + len(self.directions)

    def embed(self, positions: np.ndarray, rows: np.ndarray, points: np.ndarray, at: int) -> None:
        """Put the chosen `rows` of `positions` in `points[:, at]`, which must be finite."""
        warp.place(
            positions, rows, self.kernel_inputs, self.heights, self.kernel_directions,
            len(self.directions), at, points, np.empty(LANES, np.float32),
        )  # fmt: skip

    def points(self, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The chosen `rows` of `positions`, as (rows, axes)."""
        points = aligned_zeros(len(rows), 1, padded(self.n_axes))
        self.embed(positions, rows, points, 0)
        return np.ascontiguousarray(points[:, 0, : self.n_axes])

    def index(self, points: np.ndarray) -> Index:
        """A search by this member's own distance, which only learning makes."""
        return _weighted_index(points, self.weights[VOTE], self.is_category, 1)

    # The same arrays, as the kernels take them

    @cached_property
    def kernel_inputs(self) -> np.ndarray:
        return self.inputs.astype(np.uint32)

    @cached_property
    def kernel_directions(self) -> np.ndarray:
        directions = aligned_zeros(padded(len(self.heights)), LANES)
        directions[: len(self.heights), : len(self.directions)] = self.directions.T
        return directions

    def kernel_weights(self, width: int) -> np.ndarray:
        weights = np.zeros((4, width), np.float32)
        weights[:CAP, : self.n_axes], weights[CAP] = self.weights, 1
        weights[CAP, : len(self.heights) + len(self.directions)] = UNCAPPED
        return weights

    def check_reads(self, inputs: Inputs) -> None:
        """Refuse a member that is not laid out for these inputs."""
        own = self.inputs
        require(len(own) and np.all(np.diff(own) > 0) and own[-1] < inputs.width)
        numbers = own[own < inputs.n_numbers]
        require(len(numbers) == len(self.heights) and len(self.directions) <= LANES)
        require(self.n_axes == len(own) + len(self.directions))
        require(np.all(inputs.knot_counts[numbers] < self.heights.shape[1]))


def merged(members: list[Member]) -> Member:
    """One member whose distances are about the mean of theirs, and that is no slower than they."""
    inputs = np.unique(np.concatenate([own.inputs for own in members]))
    n_numbers = len(set().union(*(own.inputs[: len(own.heights)] for own in members)))
    n_directions = max(len(own.directions) for own in members)
    weights = np.zeros((3, len(inputs) + n_directions))
    heights = np.zeros((n_numbers, members[0].heights.shape[1]))
    directions = np.zeros((n_directions, n_numbers))
    for own in members:
        numbers, categories = np.split(np.searchsorted(inputs, own.inputs), [len(own.heights)])
        lines, votes = np.arange(len(own.directions)), own.weights[VOTE, :, None]
        axes = np.concatenate([numbers, n_numbers + lines, n_directions + categories])
        weights[:, axes] += own.weights
        heights[numbers] += votes[: len(numbers)] * own.heights
        directions[np.ix_(lines, numbers)] += votes[len(numbers) + lines] * own.directions
    heights /= weights[VOTE, :n_numbers, None]
    directions /= weights[VOTE, n_numbers : n_numbers + n_directions, None]

    room = padded(max(own.n_axes for own in members)) - n_directions
    kept = np.zeros(len(inputs), bool)
    kept[np.argsort(-input_weights(weights[VOTE], directions), kind="stable")[:room]] = True
    kept_axes = np.insert(kept, n_numbers, np.ones(n_directions, bool))
    return Member(
        inputs[kept],
        heights[kept[:n_numbers]].astype(np.float32),
        np.ascontiguousarray(directions[:, kept[:n_numbers]], np.float32),
        np.ascontiguousarray(weights[:, kept_axes] / len(members), np.float32),
        np.exp(np.mean([np.log(own.settings) for own in members], axis=0)),
        np.mean([own.head for own in members], axis=0),
    )


def input_weights(weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """From the axes' weights to the inputs', counting what the directions draw from each."""
    n_directions, n_numbers = directions.shape
    numbers, along, categories = np.split(weights, [n_numbers, n_numbers + n_directions])
    return np.append(numbers + (along[:, None] * np.square(directions)).sum(axis=0), categories)


@dataclass(frozen=True, eq=False)
class MeanMetric:
    """The mean of some members' distances, so that one search serves them all.

    Every warp increases, so the mean of the members' distances along an input is the distance
    between the means of their coordinates. Their directions start alike, and are averaged likewise.
    An axis here is one of the `n_inputs` inputs, or after those a direction.
    """

    members: list[Member]
    n_inputs: int
    faint_axis: float  # the share of the weight under which an axis is left out

    @cached_property
    def width(self) -> int:
        """The room that one member's point takes."""
        return padded(max(member.n_axes for member in self.members))

    def member_points(self, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The rows in each member's own space, as (rows, members, width)."""
        shape = len(positions), len(self.members), self.width
        points = np.zeros(shape, np.float32) if out is None else out
        rows = np.arange(len(positions), dtype=np.uint32)
        for place, member in enumerate(self.members):
            member.embed(positions, rows, points, place)
        return points

    def points(self, member_points: np.ndarray) -> np.ndarray:
        """The rows in the mean space, as the index takes them."""
        points = np.zeros((len(member_points), len(self.axes)), np.float32)
        warp.mix(member_points, *self._mixture, points)
        return points

    def index(self, points: np.ndarray, n_jobs: int | None, device: str) -> Index:
        return _weighted_index(points, self.weights, self.is_category, n_jobs, device)

    @cached_property
    def axes(self) -> np.ndarray:
        """The axes that are heavy enough to be searched."""
        return np.flatnonzero(self._all_weights >= self.faint_axis * self._all_weights.sum())

    @cached_property
    def weights(self) -> np.ndarray:
        return self._all_weights[self.axes]

    @cached_property
    def is_category(self) -> np.ndarray:
        categories = [self._axes_of(member)[member.is_category] for member in self.members]
        return np.isin(self.axes, np.concatenate(categories))

    def input_shares(self) -> np.ndarray:
        """(axes, inputs): the part of each axis that each input supplies."""
        parts = np.eye(len(self._all_weights), self.n_inputs)
        for member in self.members:
            lines = self.n_inputs + np.arange(len(member.directions))
            parts[np.ix_(lines, member.inputs[: len(member.heights)])] += member.directions**2
        return parts[self.axes] / parts[self.axes].sum(axis=1, keepdims=True).clip(1e-30)

    def _axes_of(self, member: Member) -> np.ndarray:
        """Which axis here each of a member's own is."""
        directions = self.n_inputs + np.arange(len(member.directions))
        return np.insert(member.inputs, len(member.heights), directions)

    @cached_property
    def _all_weights(self) -> np.ndarray:
        axes = np.concatenate([self._axes_of(member) for member in self.members])
        weights = np.concatenate([member.weights[VOTE] for member in self.members])
        return np.bincount(axes, weights, self.n_inputs) / len(self.members)

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """Which of the members' coordinates make up each axis, and by what factors."""
        sources, factors = [], []
        for target, axis in enumerate(self.axes):
            for place, member in enumerate(self.members):
                if not len(own := np.flatnonzero(self._axes_of(member) == axis)):
                    continue
                sources.append((place, own[0], target))
                if self.is_category[target]:  # a level is the same in every member
                    factors.append(1)
                    break
                weight = member.weights[VOTE, own[0]]
                factors.append(weight / self.weights[target] / len(self.members))
        return np.array(sources, np.uint32), np.array(factors, np.float32)


def _weighted_index(
    points: np.ndarray,
    weights: np.ndarray,
    is_category: np.ndarray,
    n_jobs: int | None,
    device: str = "cpu",
) -> Index:
    """A search by weighted absolute differences and mismatches."""
    columns = np.where(is_category, "mismatch", "absolute")
    metric = fit_metric("gower", points[:1], columns=columns, weights=weights, ranges=1, typical=1)
    return Index(points, metric, "auto", n_jobs, device=device)
