"""The free parameters behind a member, and Adam's steps on them."""

from dataclasses import dataclass

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.features.views import Views
from nearkin.auto.metric.member import Member, view_sizes
from nearkin.kernels.learning import stepping
from nearkin.kernels.learning.local_fit import KERNEL, SLOPE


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

    def warps(
        self, values: np.ndarray, tilts: np.ndarray, pieces: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rises and the heights, under the `values` at these places; see `stepping.warps`."""
        rises, heights = np.empty(self.tilts.shape), np.empty(self.masses.shape, np.float32)
        stepping.warps(values, tilts, pieces, self.by_rank, self.tilts, self.masses, rises, heights)
        return rises, heights

    def first_heights(self) -> np.ndarray:
        tilts, pieces = np.zeros(len(self.tilts), np.int64), np.ones(self.tilts.shape, np.int64)
        return self.warps(np.array([recipe.TILT, 0]), tilts, pieces)[1]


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
    size, so that only strong evidence moves a single piece.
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
        numbers = len(spacing.by_rank)
        starts = {
            "weights": np.log(weights),
            "kernel": np.zeros(len(weights)),
            "overall": np.log(recipe.OVERALL_START),
            "tilts": np.full(numbers, recipe.TILT),
            "pieces": np.zeros((numbers, recipe.PIECES)),
            "directions": directions,
            "head": head,
        }
        self.starts = np.concatenate([start.ravel() for start in starts.values()])
        self.values, self.means = self.starts.copy(), np.zeros(len(self.starts))
        firsts = np.cumsum([0, *(start.size for start in starts.values())])
        self.at = {
            name: first + np.arange(start.size).reshape(start.shape)
            for (name, start), first in zip(starts.items(), firsts, strict=False)
        }
        lines = [(name, np.size(line)) for name, start in starts.items() for line in start]
        self.ends = np.cumsum([size for _, size in lines])
        self.paces, self.precisions = np.array([recipe.PARAMETERS[n] for n, _ in lines]).T.copy()
        self.squares, self.steps_done = np.zeros(len(lines)), 0
        # Each member cuts its pieces elsewhere.
        pieces = spacing.along * (recipe.PIECES - 1) + rng.random((numbers, 1))
        self.at["pieces"] = self.at["pieces"][:, :1] + pieces.astype(np.int64)

    def member(self) -> Member:
        value, at = self.values, self.at
        self.rises, heights = self.spacing.warps(value, at["tilts"], at["pieces"])
        base, overall = value[at["weights"]], value[at["overall"]]
        logs = np.array([base, base + value[at["kernel"]], base])
        weights = np.exp((logs + overall[:3, None]).clip(-14, 6)).astype(np.float32)
        directions = value[at["directions"]].astype(np.float32)
        weights[SLOPE, len(heights) + len(directions) :] = 0
        settings = (np.exp(overall[3:]) + 1e-3).astype(np.float32)
        return Member(self.views, heights, directions, weights, settings, value[at["head"]])

    def step(self, member: Member, found: Gradients, rate: float, n_rows: int) -> None:
        """Move against the gradients that were found for `member`, of a mean log loss."""
        spacing, at, gradient = self.spacing, self.at, np.zeros(len(self.values))
        stepping.through_warps(
            found.heights, at["tilts"], at["pieces"], spacing.tilts, spacing.masses, self.rises,
            member.heights, gradient,
        )  # fmt: skip
        costs = recipe.SPARSITY / n_rows * np.sqrt(member.weights[0])
        gradient[at["weights"]] = found.weights.sum(axis=0) + costs
        gradient[at["kernel"]] = found.weights[KERNEL]
        gradient[at["overall"]] = np.append(found.weights.sum(axis=1), found.settings)
        gradient[at["directions"]], gradient[at["head"]] = found.directions, found.head
        self.steps_done = done = self.steps_done + 1
        rate *= np.sqrt(1 - recipe.MEMORY**done) / (1 - recipe.MOMENTUM**done)
        stepping.adam(
            gradient, self.ends, self.starts, self.precisions / n_rows, self.paces, rate,
            recipe.MOMENTUM, recipe.MEMORY, self.means, self.squares, self.values,
        )  # fmt: skip

    def prune(self, member: Member, most_axes: int, progress: float) -> None:
        """Give up the lightest views. At a `progress` of 1, no more than `most_axes` stay."""
        numbers, n_directions = len(member.heights), len(member.directions)
        sizes = view_sizes(np.exp(self.values[self.at["weights"]]), member.directions)
        count = max(most_axes - n_directions, int(recipe.SURVIVING * len(sizes)) * (progress < 1))
        kept = np.zeros(len(sizes), bool)
        kept[np.argsort(-sizes, kind="stable")[:count]] = True
        kept &= sizes > recipe.FAINT * sizes.mean() * (progress >= recipe.PATIENCE)
        axes = np.insert(kept, numbers, np.ones(n_directions, bool))
        self.views, self.spacing = self.views[kept], self.spacing.take(kept[:numbers])
        self.at["directions"] = self.at["directions"][:, kept[:numbers]]
        for name in ("weights", "kernel"):
            self.at[name] = self.at[name][axes]
        for name in ("tilts", "pieces"):
            self.at[name] = self.at[name][kept[:numbers]]
