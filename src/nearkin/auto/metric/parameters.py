"""The free parameters behind a member: where they start, and Adam's steps on them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin.auto import recipe
from nearkin.auto.gam.cross_fitting import ALL_FOLDS
from nearkin.auto.gam.features import FeatureRows
from nearkin.auto.heads import head_for
from nearkin.auto.metric.embedding import Member, input_weights
from nearkin.auto.metric.inputs import Inputs
from nearkin.core.pca import principal_axes
from nearkin.kernels.learning import stepping
from nearkin.kernels.learning.float_lanes import LANES
from nearkin.kernels.learning.local_fit import KERNEL, SLOPE, VOTE


@dataclass(frozen=True, eq=False)
class Spacing:
    """What the warps are made from: for each number, how far apart its adjacent knots are.

    A warp's *tilt* moves it from spacing the knots by rank, at 0, to spacing them by value, at 1.
    Each of a few *pieces* of its range is then stretched further.
    """

    by_rank: np.ndarray
    log_ratios: np.ndarray  # of the rise by value to that by rank
    along: np.ndarray  # where each pair lies among the knots, from 0 to 1
    masses: np.ndarray  # the share of the rows nearest to each knot

    @classmethod
    def measure(cls, inputs: Inputs, positions: np.ndarray) -> Self:
        numbers, count = inputs.gam.features.numbers, inputs.n_numbers
        all_knots = numbers.standardised(positions[:, : len(numbers)])
        all_knots += inputs.supervised.standardised(positions[:, len(numbers) : count])
        most = max(map(len, all_knots))
        by_rank, log_ratios, along = np.zeros((3, count, most))
        masses = np.zeros((count, most + 1))
        for number, knots in enumerate(all_knots):
            pairs, nearest = len(knots) - 1, positions[:, number].round().astype(np.int64)
            counts = np.bincount(nearest, minlength=most + 1) + (np.arange(most + 1) <= pairs) / 2
            own = masses[number] = counts / counts.sum()
            by_rank[number, :pairs] = rises = own[:pairs] + own[1 : pairs + 1]
            log_ratios[number, :pairs] = np.log(np.diff(knots).clip(1e-12) / rises)
            along[number, :pairs] = (np.arange(pairs) + 0.5) / max(1, pairs)
        return cls(by_rank, log_ratios, along, masses)

    def take(self, numbers: np.ndarray) -> Self:
        parts = self.by_rank, self.log_ratios, self.along, self.masses
        return type(self)(*(part[numbers] for part in parts))

    def warps(
        self, values: np.ndarray, tilts: np.ndarray, pieces: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The knots' rises and heights, given where among `values` each tilt and piece is."""
        rises, heights = np.empty(self.by_rank.shape), np.empty(self.masses.shape, np.float32)
        stepping.warps(
            values, tilts, pieces, self.by_rank, self.log_ratios, self.masses, rises, heights
        )
        return rises, heights

    def first_heights(self) -> np.ndarray:
        """The knots' heights before any learning."""
        tilts, pieces = np.zeros(len(self.by_rank), np.int64), np.ones(self.by_rank.shape, np.int64)
        return self.warps(np.array([recipe.TILT, 0]), tilts, pieces)[1]


class Gradients(NamedTuple):
    """Of the loss, for each part of a `Member`; for the weights and settings, their logarithms."""

    heights: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    settings: np.ndarray
    head: np.ndarray


class Parameters:
    """One vector of `values`, with a Gaussian prior around where it starts.

    `at` gives the places in it of each kind of parameter. All but the directions and the head are
    logarithms, so that weights stay positive and warps increasing. Each line of a matrix shares one
    of Adam's step sizes, so that only strong evidence moves a single piece of a warp.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        spacing: Spacing,
        weights: np.ndarray,
        directions: np.ndarray,
        head: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.inputs, self.spacing = inputs, spacing
        n_numbers = len(spacing.by_rank)
        starts = {
            "weights": np.log(weights),
            "kernel": np.zeros(len(weights)),  # how the kernel's weights differ from the vote's
            "overall": np.log(recipe.OVERALL_START),
            "tilts": np.full(n_numbers, recipe.TILT),
            "pieces": np.zeros((n_numbers, recipe.PIECES)),
            "directions": directions,
            "head": head,
        }
        self.starts = np.concatenate([start.ravel() for start in starts.values()])
        self.values = self.starts.copy()
        firsts = np.cumsum([0, *(start.size for start in starts.values())])
        self.at = {
            name: first + np.arange(start.size).reshape(start.shape)
            for (name, start), first in zip(starts.items(), firsts, strict=False)
        }
        # From here on, "pieces" has the piece of each pair of knots. Each member cuts elsewhere.
        pieces = spacing.along * (recipe.PIECES - 1) + rng.random((n_numbers, 1))
        self.at["pieces"] = self.at["pieces"][:, :1] + pieces.astype(np.int64)

        lines = [(name, np.size(line)) for name, start in starts.items() for line in start]
        self.line_ends = np.cumsum([size for _, size in lines])
        self.paces, self.precisions = np.array([recipe.PARAMETERS[n] for n, _ in lines]).T.copy()
        self.means, self.squares = np.zeros(len(self.starts)), np.zeros(len(lines))  # Adam's
        self.steps_done = 0

    def member(self) -> Member:
        """The member that the values stand for."""
        values, at = self.values, self.at
        self.rises, heights = self.spacing.warps(values, at["tilts"], at["pieces"])
        base, overall = values[at["weights"]], values[at["overall"]]
        logs = np.array([base, base + values[at["kernel"]], base])
        weights = np.exp((logs + overall[:3, None]).clip(-14, 6)).astype(np.float32)
        directions = values[at["directions"]].astype(np.float32)
        weights[SLOPE, len(heights) + len(directions) :] = 0  # a category has no slope
        settings = (np.exp(overall[3:]) + 1e-3).astype(np.float32)
        return Member(self.inputs, heights, directions, weights, settings, values[at["head"]])

    def gradient(self, member: Member, found: Gradients, n_rows: int) -> np.ndarray:
        """The chain rule, from the latest `member` to the values, with the sparsity penalty."""
        spacing, at, gradient = self.spacing, self.at, np.zeros(len(self.values))
        stepping.through_warps(
            found.heights, at["tilts"], at["pieces"], spacing.log_ratios, spacing.masses,
            self.rises, member.heights, gradient,
        )  # fmt: skip
        penalty = recipe.SPARSITY / n_rows * np.sqrt(member.weights[VOTE])
        gradient[at["weights"]] = found.weights.sum(axis=0) + penalty
        gradient[at["kernel"]] = found.weights[KERNEL]
        gradient[at["overall"]] = np.append(found.weights.sum(axis=1), found.settings)
        gradient[at["directions"]], gradient[at["head"]] = found.directions, found.head
        return gradient

    def step(self, gradient: np.ndarray, rate: float, n_rows: int) -> None:
        """One step of Adam, on a loss that is the mean over `n_rows`, plus the prior."""
        self.steps_done = done = self.steps_done + 1
        rate *= np.sqrt(1 - recipe.MEMORY**done) / (1 - recipe.MOMENTUM**done)
        stepping.adam(
            gradient, self.line_ends, self.starts, self.precisions / n_rows, self.paces, rate,
            recipe.MOMENTUM, recipe.MEMORY, self.means, self.squares, self.values,
        )  # fmt: skip

    def prune(self, member: Member, most_axes: int, progress: float) -> None:
        """Give up the lightest inputs. At a `progress` of 1, no more than `most_axes` stay."""
        n_numbers, n_directions = len(member.heights), len(member.directions)
        sizes = input_weights(np.exp(self.values[self.at["weights"]]), member.directions)
        count = max(most_axes - n_directions, int(recipe.SURVIVING * len(sizes)) * (progress < 1))
        kept = np.zeros(len(sizes), bool)
        kept[np.argsort(-sizes, kind="stable")[:count]] = True
        kept &= sizes > recipe.FAINT * sizes.mean() * (progress >= recipe.PATIENCE)
        numbers, axes = kept[:n_numbers], np.insert(kept, n_numbers, np.ones(n_directions, bool))
        self.inputs, self.spacing = self.inputs[kept], self.spacing.take(numbers)
        self.at["directions"] = self.at["directions"][:, numbers]
        for name in ("weights", "kernel"):
            self.at[name] = self.at[name][axes]
        for name in ("tilts", "pieces"):
            self.at[name] = self.at[name][numbers]


class Initialiser:
    """Makes each member's first parameters, from what the additive model found important.

    The first family has directions, which start as the numbers' principal components. Its members
    share those, so that theirs can later be averaged. The second has the additive model's output.
    """

    def __init__(self, inputs: Inputs, rows: FeatureRows) -> None:
        self.inputs = inputs
        self.importances = [model.importances(rows) for model in inputs.gam.models[:ALL_FOLDS]]
        positions = inputs.read(rows, ALL_FOLDS).positions
        self.spacing = Spacing.measure(inputs, positions)
        self.directions = self._principal_directions(positions)

    def parameters(self, family: int, fold: int, rng: np.random.Generator) -> Parameters:
        """For the member of that family which learns without that fold."""
        weights = self._weights(self.importances[fold], family)
        kept = np.sort(np.argsort(-weights, kind="stable")[: recipe.FIRST_AXES])
        kept = kept[weights[kept] > 0]
        numbers = kept[kept < self.inputs.n_numbers]
        count = len(self.directions) if family == 0 and len(numbers) > 1 else 0
        if count / 2 <= (spare := LANES - len(kept)) < count:
            count = spare  # axes that fit in one SIMD vector are much faster
        weights = np.insert(weights[kept], len(numbers), np.full(count, 0.5))
        weights *= recipe.FIRST_WEIGHT / np.sqrt(len(weights))
        head = head_for(self.inputs.gam.link).first_weights(family)
        directions = self.directions[:count, numbers]
        return Parameters(kept, self.spacing.take(numbers), weights, directions, head, rng)

    def _weights(self, importances: np.ndarray, family: int) -> np.ndarray:
        """Each input's first weight. An important feature starts heavier, but any may matter."""
        inputs, count = self.inputs, self.inputs.gam.features.n_singles
        weights = (
            recipe.EVEN_START[family] + importances[:count] / importances[:count].sum() * count
        )
        others = min(inputs.width, recipe.FIRST_AXES) / max(1, inputs.gam.link.n_predictors)
        return inputs.by_input(weights / weights.mean(), np.array([family * np.sqrt(others)]))

    def _principal_directions(self, positions: np.ndarray) -> np.ndarray:
        """The leading components of the weighted numbers, each scaled to about unit variance."""
        weights = self._weights(np.mean(self.importances, axis=0), 0)[: self.inputs.n_numbers]
        scales, heights = weights / (weights.mean() or 1.0), self.spacing.first_heights()
        knots = positions[: recipe.SAMPLE_ROWS // 2, : len(heights)].round().astype(np.int64)
        points = heights[np.arange(len(heights)), knots] * scales
        count = int(recipe.by_size(len(positions), recipe.DIRECTIONS))
        directions, variances = principal_axes(points, count)
        kept = variances > recipe.FAINT_DIRECTION
        return directions[kept] * scales / np.sqrt(variances[kept] + 0.05)[:, None]
