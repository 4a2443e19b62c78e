"""Query a plain model: list the neighbours of some rows, or tally those neighbours' vote."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.plain.encoding import locating
from nearkin.plain.model import PlainModel
from nearkin.plain.settings import TREES
from nearkin.search import LeaveOut, Neighborhoods
from nearkin.vote.tally import Weights
from nearkin.vote.targets import Labels


class Queries(NamedTuple):
    """Encoded rows to search for, with the model that answers them."""

    model: PlainModel
    rows: Any  # as the index takes them
    leave_out: LeaveOut | None = None
    table: Any = None  # as the caller gave them

    @classmethod
    def of(cls, model: PlainModel, X: Any, owner: str = "nearkin") -> "Queries":
        """The rows of `X`; None stands for the training rows, each without itself."""
        if X is not None:
            return cls(model, model.searchable(model.encoder.encode(X, owner)), None, X)
        own = np.arange(len(model.training))
        leave_out = LeaveOut(own if model.kept is None else model.kept, own)
        return cls(model, model.searchable(model.training.rows), leave_out)

    def nearest(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and positions of each query's k nearest training rows."""
        self._check(k)
        with locating(self.model.encoder, self.table):
            distances, rows = self.model.index.nearest(self.rows, k, self.leave_out)
        return distances, self.model.numbered(rows)

    def neighborhoods(self, k: int) -> Iterator[Neighborhoods]:
        """The k nearest rows of the index and those that tie with the last, in batches."""
        self._check(k)
        with locating(self.model.encoder, self.table):
            yield from self.model.index.neighborhoods(self.rows, k, self.leave_out)

    def within(self, radius: Any) -> Iterator[Neighborhoods]:
        """The rows of the index within one radius, or one for each query, in batches."""
        self._check(0)
        if np.shape(radius) not in ((), self.rows.shape[:1]):
            raise InputError(f"Give one radius, or one for each query, not {np.size(radius)}.")
        with locating(self.model.encoder, self.table):
            yield from self.model.index.within(self.rows, radius, self.leave_out)

    def _check(self, k: int) -> None:
        index, itself = self.model.index, self.leave_out is not None
        if k + itself > index.n_rows:
            weighed = "" if self.model.kept is None else " of weight above zero"
            besides = " besides the query itself" if itself else ""
            raise InputError(
                f"n_neighbors is {k}, but the number of training rows{weighed}{besides} is "
                f"{index.n_rows - itself}. Ask for fewer neighbours, or fit on more rows."
            )
        if type(self.rows) is np.ndarray:
            return
        if self.model.encoder.precomputed:
            stored, needed = np.diff(self.rows.indptr), k and k + itself
            if (stored < needed).any():
                raise InputError(
                    f"Row {stored.argmin()} of the precomputed graph stores {stored.min()} "
                    f"distances, and {needed} are needed. Build the graph with more neighbours."
                )
        elif index.algorithm in TREES and not sparse.issparse(index.rows):
            raise InputError(
                f'A {index.algorithm} takes no sparse queries. Use algorithm="auto", or .toarray().'
            )


class Rule(NamedTuple):
    """Which neighbours vote and with what weights, in the order of `Vote.estimates`' arguments."""

    k: int | None
    weights: Weights
    radius: float | None = None


class VotingRows(NamedTuple):
    """The neighbours of each query, and the rule by which they vote."""

    queries: Queries
    rule: Rule
    batches: Iterable[Neighborhoods]

    def tally(self, winners: bool = False) -> tuple[list[np.ndarray], np.ndarray]:
        """Each vote's estimates or winning classes, and which queries have an empty radius."""
        model, count = self.queries.model, self.queries.rows.shape[0]
        if isinstance(targets := model.training.targets, Labels):
            shapes = [() if winners else classes.shape for classes in targets.classes]
        else:
            shapes = [targets.shape[1:]]
        tables = [np.empty((count, *shape), np.intp if winners else float) for shape in shapes]
        alone = np.zeros(count, bool)
        for batch in self.batches:
            votes, found = model.votes_on(batch)
            for vote, table in zip(votes, tables, strict=True):
                answer = vote.winners if winners else vote.estimates
                table[found.queries] = answer(found, *self.rule)
            if self.rule.radius is not None:
                alone[found.queries] = np.diff(found.offsets) == 0
        return tables, alone
