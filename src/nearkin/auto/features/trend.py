"""The trend: a projection of the rows onto one axis, along which the target rises.

It is linear in a basis with a slope and a few bends for each number, and a step for each common
level. Each group of coefficients is shrunk by as much as the data say (empirical Bayes). The
trend only places rows; their targets still come from the neighbours.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from nearkin.auto.features.knots import among, knots_of, side_by_side
from nearkin.auto.scaling import inner_range
from nearkin.kernels.learning.cholesky import solve_normal_equations

LINKS = ("identity", "log", "logit")
SLOPE, BENDS, STEPS = range(3)
_KNOTS_IN_ALL, _MOST_KNOTS, _MOST_BENT = 300, 16, 120
_STEPS_IN_ALL, _MOST_STEPS, _FEWEST_ROWS_PER_STEP = 480, 60, 3
_COLD_PASSES, _WARM_PASSES = 7, 3
_BEND_RIDGE = 0.02  # beside the penalty on differences, which leaves the level free
_SKEWED = 0.7
_SLOPE_TAIL = 0.005


@dataclass(frozen=True, eq=False)
class Design:
    """Rows in the basis: each has `amounts` at `places`. Place 0 is the intercept."""

    places: np.ndarray
    amounts: np.ndarray
    owners: np.ndarray  # per entry of a row, its feature

    def take(self, rows: np.ndarray) -> "Design":
        return Design(self.places[rows], self.amounts[rows], self.owners)

    def matrix(self, size: int) -> sparse.csr_array:
        count, width = self.places.shape
        parts = self.amounts.ravel(), self.places.ravel(), np.arange(count + 1) * width
        return sparse.csr_array(parts, (count, size))


@dataclass(frozen=True, eq=False)
class Basis:
    """Per number: the range of its slope, and its knots. Per code: each level's step, or -1."""

    ranges: np.ndarray
    knots: list[np.ndarray]
    steps: list[np.ndarray]

    @classmethod
    def fit(
        cls, numbers: np.ndarray, codes: np.ndarray, n_levels: list[int], n_trends: int
    ) -> "Basis":
        """Many trends over many numbers get no bends, which would take most of the time."""
        most = min(_MOST_KNOTS, max(5, np.sqrt(len(numbers)) / 2))
        most = int(np.clip(_KNOTS_IN_ALL // max(1, numbers.shape[1]), 4, most))
        most = most if n_trends * numbers.shape[1] <= _MOST_BENT else 2
        ranges = np.reshape([inner_range(column, _SLOPE_TAIL) for column in numbers.T], (-1, 2))
        counts = [np.bincount(c, minlength=n + 1) for c, n in zip(codes.T, n_levels, strict=True)]
        allowed = _MOST_STEPS
        while sum(min(allowed, n) for n in n_levels) > _STEPS_IN_ALL:
            allowed -= 1
        steps = [_steps(count, allowed) for count in counts]
        return cls(ranges, [knots_of(column, most) for column in numbers.T], steps)

    @cached_property
    def blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The kind and size of each group of coefficients after the intercept."""
        blocks = []
        for knots in self.knots:
            blocks += [(SLOPE, 1)] + [(BENDS, len(knots))] * (len(knots) > 2)
        for steps in self.steps:
            blocks.append((SLOPE, 1) if len(steps) == 3 else (STEPS, max(1, steps.max() + 1)))
        kinds, sizes = np.array(blocks).T
        return kinds, sizes

    @property
    def size(self) -> int:
        return 1 + int(self.blocks[1].sum())

    def design(self, numbers: np.ndarray, codes: np.ndarray) -> Design:
        """Express rows in this basis."""
        count = len(numbers)
        starts = iter(np.cumsum([1, *self.blocks[1]]).tolist())
        entries = [(0, 0, np.ones(count))]
        for owner, (column, knots) in enumerate(zip(numbers.T, self.knots, strict=True)):
            entries.append((owner, next(starts), column.clip(*self.ranges[owner])))
            if len(knots) > 2:
                position, start = among(column, knots), next(starts)
                knot = position.astype(np.int64).clip(max=len(knots) - 2)
                entries.append((owner, start + knot, 1 - (position - knot)))
                entries.append((owner, start + knot + 1, position - knot))
        for owner, (column, steps) in enumerate(zip(codes.T, self.steps, strict=True)):
            step, start, owner = steps[column], next(starts), owner + len(self.knots)
            if len(steps) == 3:  # two levels make a slope, with the unseen one between them
                entries.append((owner, start, np.array([-1.0, 1.0, 0.0])[column]))
            else:
                entries.append((owner, start + step.clip(min=0), step >= 0))
        owners, places, amounts = zip(*entries, strict=True)
        return Design(
            side_by_side([np.broadcast_to(p, count) for p in places], count, np.uint32).copy(),
            side_by_side(list(amounts), count).copy(),
            np.array(owners),
        )


def _steps(counts: np.ndarray, allowed: int) -> np.ndarray:
    common = np.argsort(-counts, kind="stable")[:allowed]
    common = common[counts[common] >= _FEWEST_ROWS_PER_STEP]
    steps = np.full(len(counts), -1)
    steps[common] = np.arange(len(common))
    return steps


def link_for(values: np.ndarray) -> str:
    """Effects on a skewed amount that is never negative tend to multiply, not add."""
    scaled = values / np.abs(values).max()
    skew = np.mean((scaled - scaled.mean()) ** 3) / scaled.std() ** 3
    return "log" if values.min() >= 0 and skew > _SKEWED else "identity"


def on_target_scale(trend: np.ndarray, link: str) -> np.ndarray:
    """Undo the link."""
    return expit(trend) if link == "logit" else np.exp(trend) if link == "log" else trend


def fit_trend(
    basis: Basis, design: Design, signal: np.ndarray, link: str, start: np.ndarray | None = None
) -> np.ndarray:
    """The coefficients, by Newton steps that also re-estimate each group's prior variance."""
    prior, matrix = _Prior(basis, link), design.matrix(basis.size)
    coefficients = np.zeros(basis.size) if start is None else start
    if start is None and link == "logit":
        coefficients[0] = logit(np.clip(signal.mean(), 1e-3, 1 - 1e-3))
    ceiling = np.log1p(signal.max()) + 1 if link == "log" else np.inf
    for _ in range(_COLD_PASSES if start is None else _WARM_PASSES):
        trend = np.minimum(matrix @ coefficients, ceiling)
        mean = on_target_scale(trend, link)
        weights, noise = _weights_and_noise(signal, mean, link)
        coefficients = matrix.T @ (weights * trend + signal - mean) / noise
        halves = np.eye(basis.size)
        solve_normal_equations(
            design.places, design.amounts, weights / noise, prior.precision(), coefficients, halves
        )
        prior.update(coefficients, halves)
    return coefficients


def _weights_and_noise(signal: np.ndarray, mean: np.ndarray, link: str) -> tuple[np.ndarray, float]:
    if link == "logit":
        return np.maximum(mean * (1 - mean), 1e-3), 1.0
    weights = np.maximum(mean, 1e-3) if link == "log" else np.ones(len(mean))
    return weights, max(float(np.mean((signal - mean) ** 2 / weights)), 1e-4)


class _Prior:
    """A variance per group of coefficients. Bends are a random walk from knot to knot."""

    def __init__(self, basis: Basis, link: str) -> None:
        self.kinds, self.sizes = basis.blocks
        self.groups = groups = np.repeat(np.arange(len(self.sizes)), self.sizes)
        bends = self.kinds[groups] == BENDS
        self.ridges = np.where(bends, _BEND_RIDGE, 1.0)
        self.lefts = 1 + np.flatnonzero(bends[1:] & (groups[1:] == groups[:-1]))
        self.pair_groups = groups[self.lefts]
        spread = 0.3 if link == "logit" else 0.09
        self.variances = np.full(len(self.sizes), spread / np.sqrt(len(self.sizes)))

    def precision(self) -> np.ndarray:
        """The lower triangle of the penalty."""
        diagonal = np.append(1e-4, self.ridges / self.variances[self.groups])
        stiffness = (self.sizes / self.variances)[self.pair_groups]
        diagonal[self.lefts] += stiffness
        diagonal[self.lefts + 1] += stiffness
        matrix = np.diag(diagonal)
        matrix[self.lefts + 1, self.lefts] = -stiffness
        return matrix

    def update(self, coefficients: np.ndarray, halves: np.ndarray) -> None:
        """Set each variance to the group's size per degree of freedom, shrunk to its kind's."""
        squares = self._penalties(coefficients[:, None])
        freedom = np.maximum(self.sizes - self._penalties(halves) / self.variances, 1e-6)
        usual = (np.bincount(self.kinds, squares) + 1e-5) / (
            np.bincount(self.kinds, freedom) + 1e-3
        )
        self.variances = np.clip((squares + usual[self.kinds]) / (freedom + 1), 1e-6, 25)

    def _penalties(self, columns: np.ndarray) -> np.ndarray:
        """Each group's penalty at unit variance, summed over columns of coefficients."""
        rises = columns[self.lefts + 1] - columns[self.lefts]
        own = np.bincount(self.groups, self.ridges * np.einsum("ij,ij->i", columns, columns)[1:])
        pairs = np.bincount(self.pair_groups, np.einsum("ij,ij->i", rises, rises), len(own))
        return own + self.sizes * pairs
