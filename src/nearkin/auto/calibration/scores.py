"""The calibration set and its nonconformity scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from nearkin.auto.estimates import Estimates, take
from nearkin.auto.training_set import TrainingSet
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.core.errors import InputError

_NEWEST = 4000  # scores that are kept as rows are added
_RECENT = 500  # losses, or those of a larger batch


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")


class CalibrationSet(NamedTuple):
    """Labelled rows, with estimates that did not see them."""

    rows: TrainingSet
    estimates: Estimates
    clusters: np.ndarray  # a number shared by the rows whose errors rise and fall together

    @classmethod
    def of_added(cls, rows: TrainingSet, estimates: Estimates) -> Self:
        """A batch of new rows.

        The oldest clusters leave first. A batch may have been sorted, so its own go by their hash.
        """
        _, first, places = np.unique(rows.groups, return_index=True, return_inverse=True)
        return cls(rows, estimates, np.argsort(np.argsort(rows.fingerprints[first]))[places])

    def where(self, kept: np.ndarray) -> Self:
        """The rows that a mask marks."""
        at = np.flatnonzero(kept)
        return type(self)(self.rows.take(at), take(self.estimates, at), self.clusters[at])


@dataclass(frozen=True, eq=False)
class Scores:
    """The nonconformity scores of a calibration set, in ascending order."""

    values: Annotated[np.ndarray, Floats("rows")]
    weights: Annotated[np.ndarray, Floats("rows", least=POSITIVE)]
    # A score speaks for queries of its own (Mondrian) category: its class, or its kind of estimate.
    categories: Annotated[np.ndarray, Integers("rows")]
    # -1 where a value stopped at its lower limit, so that its score might have been lower; or 1
    censored: Annotated[np.ndarray, Integers("rows", least=-1)]
    clusters: Annotated[np.ndarray, Integers("rows")]  # which count up as rows are added
    margin: Annotated[float, Floats(least=0)]  # standard errors by which to aim above the coverage

    @classmethod
    def of(
        cls,
        known: CalibrationSet,
        values: np.ndarray,
        categories: np.ndarray,
        margin: float,
        censored: np.ndarray | None = None,
    ) -> Self:
        censored = np.zeros(len(values), np.int64) if censored is None else censored
        lines = values, known.rows.weights, categories, censored, known.clusters
        return cls(*lines, margin)._taken(np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    def extended(self, new: Self, fewest_per_category: int = 0) -> Self:
        """With the scores of new rows, which in time push out the oldest."""
        pairs = zip(
            self._lines, replace(new, clusters=len(self) + new.clusters)._lines, strict=True
        )
        values, weights, categories, censored, clusters = map(np.concatenate, pairs)
        both = type(self)(values, weights, categories, censored, clusters, self.margin)
        return both._taken(both._newest(fewest_per_category))

    @cached_property
    def count(self) -> float:
        """How many rows of equal weight the scores are worth."""
        return effective_count(self.weights)

    def margin_for(self, coverage: Any, n_clusters: float) -> Any:
        """What is added to a coverage, because the calibration rows also chose the model."""
        standard_error = np.sqrt(coverage * (1 - coverage) / n_clusters)
        return np.minimum(self.margin * standard_error, (1 - coverage) / 2)

    def n_clusters(self, rows: Any = slice(None)) -> float:
        """How many independent pieces of evidence these rows are worth."""
        return effective_count(np.bincount(self.clusters[rows], self.weights[rows]))

    def check(self) -> None:
        require(len(self) and np.all(self.values[:-1] <= self.values[1:]))
        require(self.clusters.max() < len(self))

    @property
    def _lines(self) -> tuple[np.ndarray, ...]:
        return self.values, self.weights, self.categories, self.censored, self.clusters

    def _taken(self, rows: np.ndarray) -> Self:
        """Some of the rows, sorted by score."""
        rows = rows[np.argsort(self.values[rows], kind="stable")]
        values, weights, categories, censored, clusters = (line[rows] for line in self._lines)
        clusters = np.unique(clusters, return_inverse=True)[1]
        return type(self)(values, weights, categories, censored, clusters, self.margin)

    def _newest(self, fewest_per_category: int) -> np.ndarray:
        """The positions of the latest scores, and of more for a category with few among them."""
        shuffled = np.random.default_rng(0).permutation(len(self))  # or ties would go by score
        latest = shuffled[np.argsort(-self.clusters[shuffled], kind="stable")]
        by_category = np.argsort(self.categories[latest], kind="stable")
        codes = self.categories[latest[by_category]]
        ranks = np.arange(len(codes)) - codes.searchsorted(codes)
        return latest[by_category[(by_category < _NEWEST) | (ranks < fewest_per_category)]]


@dataclass(frozen=True, eq=False)
class Calibrated:
    """What distributions and sets share: the scores, and the errors by which drift is noticed."""

    scores: Scores
    error: Annotated[float, Floats(least=0)]  # of the calibration set at fit
    recent_losses: Annotated[np.ndarray, Floats(None, least=0)]  # of the rows added since

    def with_losses(self, losses: np.ndarray) -> Self:
        """With the losses of new rows, by their estimates from before they were added."""
        recent = np.append(self.recent_losses, losses)
        return replace(self, recent_losses=recent[-np.clip(len(losses), _RECENT, _NEWEST) :])


def effective_count(weights: np.ndarray) -> float:
    """Kish's effective sample size: how many rows of equal weight would give as steady a mean."""
    return float(1 / np.square(weights / weights.sum()).sum())
