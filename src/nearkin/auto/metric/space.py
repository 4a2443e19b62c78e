"""The one metric: the mean of the members' distances, in which the shortlist is searched for.

Every warp rises, so the mean of the members' distances along a view is the distance between the
means of their coordinates. The members' directions start alike, and are averaged likewise.
"""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.auto.metric.member import Member, weighted_index
from nearkin.kernels.learning import warp
from nearkin.kernels.learning.float_lanes import aligned_zeros, padded
from nearkin.kernels.learning.local_fit import VOTE, Scratch
from nearkin.search import Index

_LEAST_ROOM = 1024  # entries, so that ties seldom call for more
_own = threading.local()


@dataclass(frozen=True, eq=False)
class Space:
    """An axis is one of the `n_views` views, or after those a direction."""

    members: list[Member]
    n_views: int
    faint_axis: float  # the share of the weight under which an axis is left out

    @cached_property
    def width(self) -> int:
        return padded(max(member.n_axes for member in self.members))

    @cached_property
    def kernel_arguments(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The members' weights and settings, and the most axes that any has."""
        weights = np.array([member.padded_weights(self.width) for member in self.members])
        settings = np.array([member.settings for member in self.members])
        return weights, settings, max(member.n_axes for member in self.members)

    @cached_property
    def heads(self) -> np.ndarray:
        return np.array([member.head for member in self.members])

    def scratch(self, n_entries: int, n_close: int, n_signals: int) -> Scratch:
        """This thread's room for the kernel. It is kept, or one query would wait for it."""
        shape = padded(max(n_entries, _LEAST_ROOM)), n_close, self.width, n_signals
        if getattr(_own, "shape", None) != shape:
            _own.shape, _own.scratch = shape, Scratch.of(1, *shape)
        return _own.scratch

    def room(self, n_rows: int) -> np.ndarray:
        return aligned_zeros(n_rows, len(self.members), self.width)

    def member_points(self, positions: np.ndarray, room: np.ndarray | None = None) -> np.ndarray:
        """As (rows, members, axes)."""
        shape = len(positions), len(self.members), self.width
        points = np.zeros(shape, np.float32) if room is None else room
        rows = np.arange(len(positions), dtype=np.uint32)
        for place, member in enumerate(self.members):
            member.place(positions, rows, points, place)
        return points

    def points(self, member_points: np.ndarray) -> np.ndarray:
        """As the index takes them."""
        points = np.zeros((len(member_points), len(self.axes)), np.float32)
        warp.mix(member_points, *self._terms, points)
        return points

    def index(self, points: np.ndarray, n_jobs: int | None) -> Index:
        return weighted_index(points, self.weights, self.is_code, n_jobs)

    @cached_property
    def axes(self) -> np.ndarray:
        return np.flatnonzero(self._all_weights >= self.faint_axis * self._all_weights.sum())

    @cached_property
    def weights(self) -> np.ndarray:
        return self._all_weights[self.axes]

    @cached_property
    def is_code(self) -> np.ndarray:
        codes = [self._axes_of(member)[member.is_code] for member in self.members]
        return np.isin(self.axes, np.concatenate(codes))

    def makeup(self) -> np.ndarray:
        """(axes, views): the part of each axis that each view supplies."""
        parts = np.eye(len(self._all_weights), self.n_views)
        for member in self.members:
            lines = self.n_views + np.arange(len(member.directions))
            parts[np.ix_(lines, member.views[: len(member.heights)])] += member.directions**2
        return parts[self.axes] / parts[self.axes].sum(axis=1, keepdims=True).clip(1e-30)

    def _axes_of(self, member: Member) -> np.ndarray:
        directions = self.n_views + np.arange(len(member.directions))
        return np.insert(member.views, len(member.heights), directions)

    @cached_property
    def _all_weights(self) -> np.ndarray:
        axes = np.concatenate([self._axes_of(member) for member in self.members])
        weights = np.concatenate([member.weights[VOTE] for member in self.members])
        return np.bincount(axes, weights, self.n_views) / len(self.members)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Which of the members' coordinates make up each axis, and by what factors."""
        sources, factors = [], []
        for target, (axis, is_code) in enumerate(zip(self.axes, self.is_code, strict=True)):
            for place, member in enumerate(self.members):
                if len(own := np.flatnonzero(self._axes_of(member) == axis)):
                    share = member.weights[VOTE, own[0]] / self.weights[target] / len(self.members)
                    sources.append((place, own[0], target))
                    factors.append(1 if is_code else share)
                    if is_code:
                        break
        return np.array(sources, np.uint32), np.array(factors, np.float32)
