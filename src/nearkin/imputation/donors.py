"""A column's donors: the rows that have a value in it, and the search for those near a query.

The axes of the search are those of the other columns, and the additive model's estimate. A donor's
own gap stands at its conditional mean, and adds its *doubt* to the distance. A query's gap counts
for little, by its *trust*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from nearkin.core.codec import POSITIVE, Floats, require
from nearkin.imputation.features import Category, Number, Outcomes, Panel
from nearkin.imputation.gaussian import Gaussian
from nearkin.kernels import imputation as kernels
from nearkin.search import Index, LeaveOut, fit_metric


@dataclass(frozen=True, eq=False)
class Constants:
    """The constants that a fill depends on. A model saves its own copy in its file."""

    most_donors: int = 60_000  # for a column, so that the time grows in proportion to the rows
    shortlist: int = 64  # donors that vote
    kriged: int = 24  # the nearest of those, among which a Gaussian process is fitted
    processes: tuple[tuple[float, float], ...] = ((0.05, 0.05), (0.2, 1.0))  # scale and noise
    trust: float = 0.05  # in an axis on which the query has a gap
    doubt: float = 0.3  # of a donor's gap, in conditional standard deviations
    least_weight: float = 0.02  # of the widest axis, for another to take part in the search
    em_rounds: int = 8
    ridge_rows: Annotated[float, Floats(least=POSITIVE)] = 0.1

    def check(self) -> None:
        require(min(self.most_donors, self.shortlist, self.kriged) > 0 and self.processes)
        require(max(self.shortlist, self.em_rounds) < 1000 and 0 <= self.least_weight <= 1)


@dataclass(frozen=True, eq=False)
class Target:
    """One variable of a panel, to be filled from the others that are not of its own column."""

    panel: Panel
    gaussian: Gaussian
    position: int
    others: np.ndarray  # whether each variable is an input

    @property
    def variable(self) -> Number | Category:
        variable = self.panel.variables[self.position]
        assert isinstance(variable, Number | Category)
        return variable

    @cached_property
    def inputs(self) -> np.ndarray:
        """The features that it is filled from."""
        return np.flatnonzero(self.others[self.panel.owners])

    @cached_property
    def outputs(self) -> np.ndarray:
        """The features that the additive model estimates."""
        return np.flatnonzero(self.panel.owners == self.position)[: self.variable.n_outputs]

    @cached_property
    def axes(self) -> np.ndarray:
        """The positions of the axes among the `inputs`."""
        return np.flatnonzero(self.panel.is_axis[self.inputs])


class Queries(NamedTuple):
    """Rows whose cell is asked for."""

    features: np.ndarray  # the inputs, with gaps
    completed: np.ndarray  # the same centred, with the additive model's means in the gaps
    points: np.ndarray  # on the axes, of which the last are the additive model's centred estimate
    trust: np.ndarray  # in each axis


class Shortlist(NamedTuple):
    """The donors that are near each of some queries."""

    found: np.ndarray  # queries by donors
    differences: np.ndarray  # queries by donors by axes
    outcomes: Outcomes  # queries by donors
    adjustments: np.ndarray  # queries by outputs by donors: the additive estimate, less the donor's
    additive: np.ndarray  # the additive model's estimate of each query's outcome
    variances: np.ndarray  # of that estimate's error

    def take(self, queries: np.ndarray) -> "Shortlist":
        """The lines of some of the queries."""
        found, apart, outcomes, *rest = self
        return Shortlist(
            found[queries], apart[queries], outcomes.take(queries), *(own[queries] for own in rest)
        )


class Search(NamedTuple):
    """An index of the donors' weighted points, on the axes that matter."""

    engine: Index
    weights: np.ndarray
    axes: np.ndarray


class Donors:
    """Rows that have a value of the `target`, with its additive model under these `penalties`."""

    def __init__(
        self,
        target: Target,
        penalties: np.ndarray,
        rows: np.ndarray,
        constants: Constants,
        device: str,
    ) -> None:
        gaussian, inputs, outputs = target.gaussian, target.inputs, target.outputs
        self.target, self.constants, self.rows, self.device = target, constants, rows, device
        self.cells = rows[:, target.variable.coordinate]
        self.outcomes = target.variable.outcomes(self.cells)
        self.prior = self.outcomes.take(np.newaxis).summed(1 / len(rows))
        # A ridge penalty is the same as noise in the input.
        self._noisy, self._plain = gaussian.of(inputs, penalties), gaussian.of(inputs, 0 * inputs)
        between = gaussian.covariance[np.ix_(outputs, inputs)]
        self.slopes = between @ self._noisy.precision
        self._variance = gaussian.covariance[outputs, outputs].sum() - (self.slopes * between).sum()

        features = target.panel.features(rows)
        gaps = np.isnan(features[:, inputs[target.axes]])
        self._features = gaussian.completed(features).take(inputs, 1).astype(np.float32)
        self.points = _points(self._features[:, target.axes], self._features @ self.slopes.T)
        variances = self._plain.covariance.diagonal()[target.axes]
        explained = (self.points[:, : len(variances)] ** 2 * gaps).sum(axis=0) / (gaps.sum(0) + 1)
        doubts = gaps * constants.doubt * np.sqrt((variances - explained).clip(0))
        self.doubts = _points(doubts, np.zeros((len(rows), len(outputs))))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        """About how many numbers it holds, with an index of its points."""
        return self.rows.size + self._features.size + 4 * self.points.size

    def queries(self, rows: np.ndarray) -> Queries:
        """Encoded rows as queries."""
        features = self.target.panel.features(rows).take(self.target.inputs, 1)
        axes = self.target.axes
        completed = self._noisy.completed(features)
        estimates = completed @ self.slopes.T
        trust = np.where(np.isnan(features[:, axes]), self.constants.trust, 1)
        points = _points(self._plain.completed(features)[:, axes], estimates)
        return Queries(features, completed, points, _points(trust, np.ones_like(estimates)))

    def trials(self, rows: np.ndarray, own: np.ndarray, shares: np.ndarray) -> Queries:
        """Some donors' `own` rows as queries. Each has a share of the additive model's rows.

        Its estimates become those of a fit without the row, as in the PRESS statistic.
        """
        queries, count = self.queries(rows), len(self.slopes)
        completed = queries.completed
        leverage = ((completed @ self._noisy.precision * completed).sum(axis=1) + 1) * shares
        truth = self.outcomes.take(own).vectors()[:, :count] - self._means
        estimates = queries.points[:, -count:]
        estimates -= (truth - estimates) / (1 / leverage.clip(max=0.8)[:, None] - 1)
        return queries

    def index(self, weights: np.ndarray) -> Search:
        """The search under these weights of the axes."""
        reach = weights * self.points.std(axis=0)
        searched = np.flatnonzero(reach >= self.constants.least_weight * reach.max())
        points = _points((self.points * weights)[:, searched], self.doubts @ weights[:, None])
        index = Index(points, fit_metric("manhattan", points), n_jobs=1, device=self.device)
        return Search(index, weights, searched)

    def near(
        self, queries: Queries, search: Search, leave_out: LeaveOut | None = None
    ) -> Shortlist:
        """The nearest donors of each query."""
        count, n_outputs = len(queries.points), len(self.slopes)
        points = _points((queries.points * search.weights)[:, search.axes], np.zeros((count, 1)))
        available = len(self) - (np.bincount(leave_out.row_groups).max() if leave_out else 0)
        found = search.engine.nearest(points, min(self.constants.shortlist, available), leave_out)[
            1
        ]
        estimates = queries.points[:, -n_outputs:]
        theirs, added = kernels.regress(
            self._noisy.precision, self.slopes, queries.features, self._features, found
        )
        adjustments = estimates[:, :, None] - theirs
        apart = kernels.differences(queries.points, queries.trust, self.points, self.doubts, found)
        apart[:, :, -n_outputs:] = abs(adjustments).transpose(0, 2, 1)
        additive = self.prior.repeat(count, axis=0)
        additive[:, :n_outputs] = self.possible(estimates + self._means)
        variances = (self._variance + added).clip(1e-12)
        return Shortlist(found, apart, self.outcomes.take(found), adjustments, additive, variances)

    def possible(self, estimates: np.ndarray) -> np.ndarray:
        """Estimates of the outcome, within the range of the donors' own."""
        return estimates.clip(*self._range)

    @cached_property
    def _range(self) -> tuple[float, float]:
        sizes = self.outcomes.sizes
        return sizes.min() if self.outcomes.width == 1 else 0, sizes.max()

    @cached_property
    def _means(self) -> np.ndarray:
        return self.target.gaussian.mean[self.target.outputs]


def _points(*blocks: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.hstack(blocks), np.float32)
