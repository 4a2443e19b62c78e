"""What a model says about a batch of queries, before and after its members are blended.

Inside this package an estimate is always a line per query: a probability for each class, or one
number in *standard units*, which are standard deviations of the target from its mean.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

UNLIMITED = 1e15  # standard units, whose square a float32 still holds


class Votes(NamedTuple):
    """What the members of an ensemble make of some queries."""

    answers: np.ndarray  # (queries, families, outputs): the mean of each family's members
    bare: np.ndarray  # (queries, signals): the mean vote before the kernel ridge correction
    new_classes: np.ndarray  # (queries, classes added since learning): their corrected vote
    variances: np.ndarray  # the predictive variance of the correction
    expected: np.ndarray  # (queries, outputs): what the additive model says alone
    extrapolated: np.ndarray  # (queries, 1): what numbers past their training range add
    nearest: np.ndarray  # the distance to the nearest row


class Estimates(NamedTuple):
    """A model's answers. A query with no neighbour has the prior, and is infinitely far."""

    values: np.ndarray  # (queries, outputs)
    votes: np.ndarray  # the same before any correction: the neighbours' shares times their targets
    spreads: np.ndarray  # the standard deviation of the neighbours' targets
    standard_errors: np.ndarray  # of the kernel ridge correction; 0 without one
    nearest: np.ndarray  # the distance to the nearest row


Lines = TypeVar("Lines", Votes, Estimates)


def concatenate(parts: Sequence[Lines]) -> Lines:
    """The queries of all the parts, one after another."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def take(lines: Lines, queries: np.ndarray | slice) -> Lines:
    """The lines of some of the queries."""
    return type(lines)(*(part[queries] for part in lines))


def with_floor(probabilities: np.ndarray, floor: float) -> np.ndarray:
    """Label smoothing: the part `floor` is spread evenly, so that no class is impossible."""
    return probabilities + floor * (1 / probabilities.shape[1] - probabilities)


def within(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """`np.clip`, in half its time on one row."""
    return np.minimum(np.maximum(values, low), high)
