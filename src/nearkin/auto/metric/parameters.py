"""The free parameters behind a member, and Adam's steps on them."""

from dataclasses import dataclass

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.views import Views
from nearkin.auto.metric.member import Member
from nearkin.kernels.learning.local_fit import KERNEL, SLOPE

_PIECES = ("coarse", "middle", "fine")


@dataclass(frozen=True, eq=False)
class Spacing:
    """Per number and pair of adjacent knots, how far apart they start out."""

    by_rank: np.ndarray
    tilts: np.ndarray  # the logarithm of the rise by value over that by rank
    along: np.ndarray  # where the pair lies among the knots, from 0 to 1
    masses: np.ndarray  # the share of the rows nearest to each knot

    @classmethod
    def measure(cls, views: Views, positions: np.ndarray) -> "Spacing":
        first, count = len(views.features.numbers), views.n_numbers
        all_knots = views.features.numbers.standard_knots(positions[:, :first])
        all_knots += views.supervised.standard_knots(positions[:, first:count])
        most = max(map(len, all_knots))
        (by_rank, tilts, along), masses = np.zeros((3, count, most)), np.zeros((count, most + 1))
        for view, knots in enumerate(all_knots):
            pairs, nearest = len(knots) - 1, positions[:, view].round().astype(np.int64)
            counts = np.bincount(nearest, minlength=most + 1) + (np.arange(most + 1) <= pairs) / 2
            own = masses[view] = counts / counts.sum()
            by_rank[view, :pairs] = own[:pairs] + own[1 : pairs + 1]
            tilts[view, :pairs] = np.log(np.diff(knots).clip(1e-12) / by_rank[view, :pairs])
            along[view, :pairs] = (np.arange(pairs) + 0.5) / max(1, pairs)
        return cls(by_rank, tilts, along, masses)

    def take(self, views: np.ndarray) -> "Spacing":
        return Spacing(
            self.by_rank[views], self.tilts[views], self.along[views], self.masses[views]
        )

    def warps(self, log_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rises times these factors, and the knots' heights, scaled to unit variance."""
        rises = self.by_rank * np.exp(log_factors)
        heights = np.zeros(self.masses.shape)
        np.cumsum(rises, axis=1, out=heights[:, 1:])
        heights -= (heights * self.masses).sum(axis=1, keepdims=True)
        spreads = np.sqrt((heights * heights * self.masses).sum(axis=1, keepdims=True)) + 1e-12
        return rises / spreads, (heights / spreads).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Gradients:
    """On a member's parts; for the weights and the settings, on their logarithms."""

    heights: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    settings: np.ndarray
    head: np.ndarray


class Parameters:
    """One vector, with a normal prior around where it starts. `at` has each kind's places in it.

    All but the directions and the head are logarithms. The lines of a matrix each share one step
    size, so that only strong evidence moves a single knot.
    """

    def __init__(
        self,
        views: np.ndarray,
        spacing: Spacing,
        weights: np.ndarray,
        directions: np.ndarray,
        head: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.views, self.spacing = views, spacing
        numbers, knots = spacing.by_rank.shape
        counts = dict(zip(_PIECES, (*recipe.STRETCHES, knots), strict=True))
        starts = {
            "weights": np.log(weights),
            "kernel": np.zeros(len(weights)),
            "slopes": np.zeros(len(weights)),
            "overall": np.log(recipe.OVERALL_START),
            "tilts": np.full(numbers, recipe.TILT),
            "directions": directions,
            "head": head,
        } | {name: np.zeros((numbers, count)) for name, count in counts.items()}
        sizes = [start.size for start in starts.values()]
        self.start = np.concatenate([start.ravel() for start in starts.values()])
        self.value, self.mean = self.start.copy(), np.zeros(len(self.start))
        self.paces, self.precisions = np.repeat([recipe.PARAMETERS[n] for n in starts], sizes, 0).T
        self.at, self.lines = {}, np.arange(len(self.start))
        for (name, start), first in zip(starts.items(), np.cumsum([0, *sizes]), strict=False):
            at = self.at[name] = first + np.arange(start.size).reshape(start.shape)
            if at.ndim == 2:
                self.lines[at] = at[:, :1]
        self.line_sizes = np.bincount(self.lines, minlength=len(self.lines)).clip(1)
        self.square, self.steps_done = np.zeros(len(self.start)), 0
        for name in _PIECES[:-1]:  # each member cuts its pieces elsewhere
            pieces = spacing.along * (counts[name] - 1) + rng.random((numbers, 1))
            self.at[name] = self.at[name][:, :1] + pieces.astype(np.int64)

    def member(self) -> Member:
        value, at = self.value, self.at
        stretch = value[at["tilts"], None] * self.spacing.tilts
        for name in _PIECES:
            stretch += value[at[name]]
        self.rises, heights = self.spacing.warps(stretch)
        base, overall = value[at["weights"]], value[at["overall"]]
        logs = np.array([base, base + value[at["kernel"]], base + value[at["slopes"]]])
        weights = np.exp((logs + overall[:3, None]).clip(-14, 6)).astype(np.float32)
        directions = value[at["directions"]].astype(np.float32)
        weights[SLOPE, len(heights) + len(directions) :] = 0
        settings = (np.exp(overall[3:]) + 1e-3).astype(np.float32)
        return Member(self.views, heights, directions, weights, settings, value[at["head"]])

    def step(self, member: Member, found: Gradients, rate: float, n_rows: int) -> None:
        """Move against the gradients that were found for `member`, of a mean log loss."""
        heights, spacing, at = member.heights, self.spacing, self.at
        shrinking = (found.heights * heights).sum(axis=1, keepdims=True) * heights * spacing.masses
        on_rises = np.cumsum((found.heights - shrinking)[:, :0:-1], axis=1)[:, ::-1] * self.rises
        pieces = np.concatenate([at[name] for name in _PIECES], axis=None)
        gradient = np.bincount(pieces, np.tile(on_rises.ravel(), len(_PIECES)), len(self.value))
        gradient = gradient.astype(np.float64)  # with no number left, the count is of integers
        sparsity = recipe.SPARSITY / n_rows * np.sqrt(member.weights[0])
        gradient[at["weights"]] = found.weights.sum(axis=0) + sparsity
        gradient[at["kernel"]], gradient[at["slopes"]] = found.weights[KERNEL], found.weights[SLOPE]
        gradient[at["overall"]] = np.append(found.weights.sum(axis=1), found.settings)
        gradient[at["tilts"]] = (on_rises * spacing.tilts).sum(axis=1)
        gradient[at["directions"]], gradient[at["head"]] = found.directions, found.head
        gradient += (self.value - self.start) * (self.precisions / n_rows)
        squares = np.bincount(self.lines, gradient * gradient, len(gradient)) / self.line_sizes
        self.mean += (1 - recipe.MOMENTUM) * (gradient - self.mean)
        self.square += (1 - recipe.MEMORY) * (squares - self.square)
        self.steps_done = done = self.steps_done + 1
        rate *= np.sqrt(1 - recipe.MEMORY**done) / (1 - recipe.MOMENTUM**done)
        self.value = self.value - rate * self.paces * self.mean / (
            np.sqrt(self.square)[self.lines] + 1e-12
        )

    def prune(self, member: Member, most_axes: int, last: bool) -> None:
        """Give up the lightest views, counting what the directions draw from them."""
        numbers, n_directions = len(member.heights), len(member.directions)
        own = np.exp(self.value[self.at["weights"]])
        is_view = np.ones(len(own), bool)
        is_view[numbers : numbers + n_directions] = False
        sizes = own[is_view]
        sizes[:numbers] += (own[~is_view, None] * np.square(member.directions)).sum(axis=0)
        count = max(most_axes - n_directions, 0 if last else int(recipe.SURVIVING * len(sizes)))
        kept = np.zeros(len(sizes), bool)
        kept[np.argsort(-sizes, kind="stable")[:count]] = True
        kept &= sizes > recipe.FAINT * sizes.mean()
        axes = np.insert(kept, numbers, np.ones(n_directions, bool))
        self.views, self.spacing = self.views[kept], self.spacing.take(kept[:numbers])
        self.at["directions"] = self.at["directions"][:, kept[:numbers]]
        for name in ("weights", "kernel", "slopes"):
            self.at[name] = self.at[name][axes]
        for name in ("tilts", *_PIECES):
            self.at[name] = self.at[name][kept[:numbers]]
