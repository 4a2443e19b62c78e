"""What the classifiers and regressors share: who votes, and showing why."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from nearkin.core.errors import InputError
from nearkin.estimators.base import NeighborsEstimator, Queries
from nearkin.estimators.encoding import located
from nearkin.estimators.queries import KNeighborsQueries, RadiusQueries
from nearkin.estimators.settings import check_count, check_radius
from nearkin.estimators.targets import Labels
from nearkin.search import CellError, Neighborhoods
from nearkin.vote.tally import Weights, check_weights

if TYPE_CHECKING:
    from nearkin.explain.building import StoredRows
    from nearkin.explain.result import Explanation

Rule = tuple[int | None, Weights, float | None]  # k, weights and radius, as the vote takes them


class Voting(NeighborsEstimator):
    """An estimator whose answers are votes of training rows."""

    weights: Weights

    _votes: list[Any]  # a ClassVote for each output, or one MeanVote for them all

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Remember a copy of the training rows and their targets.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (rows, columns)
            Under `metric="precomputed"`, the distances between the rows.
        y : array of shape (rows,) or (rows, outputs)
        sample_weight : array of shape (rows,), optional
            What multiplies each row's vote. A row of weight zero is left out.
        """
        return self._fit(X, y, sample_weight)

    def explain(self, X: Any, *, limit: int = 10, output: int = 0) -> "Explanation":
        """Show the training rows behind each answer, and what each adds to it.

        Parameters
        ----------
        X : table or None
            The queries. None stands for the training rows, each without itself.
        limit : int, default=10
            The most neighbours to list for a query. The others are summed up.
        output : int, default=0
            Which output to explain, if there are several.
        """
        from nearkin.explain.building import explain_votes

        rule = self._rule()
        queries = self._queries(X, rule[0] or 0)
        memory = self.stored_rows(output, queries.rows)
        batches = list(self._voters(queries, rule))
        vote = self._votes[0 if memory.classes is None else output]
        shares = ((found, vote.shares(found, *rule)) for found in batches)
        estimate = self._estimate(batches, queries.rows.shape[0], rule, output)
        as_given = X is not None and self._encoder.schema is not None
        cells = self._encoder.cells(X) if as_given else self._cells(queries.rows, queries.rows)
        explanation = explain_votes(memory, cells, queries.rows, shares, estimate, limit=limit)
        return self._with_outliers(explanation, output)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def stored_rows(self, output: int = 0, queries: Any = None) -> "StoredRows":
        """The training rows, for explanations and plots."""
        from nearkin.explain.building import StoredRows

        index, training = self._ready(), self._batches[0]
        kept = slice(None) if self._kept is None else self._kept
        targets = training.targets
        table = targets.codes if isinstance(targets, Labels) else targets.reshape(len(targets), -1)
        if not isinstance(output, Integral) or not 0 <= output < table.shape[1]:
            raise InputError(f"output must be from 0 to {table.shape[1] - 1}, not {output!r}.")
        weights = self._row_weights(training)
        return StoredRows(
            index,
            table[kept, output],
            targets.classes[output] if isinstance(targets, Labels) else None,
            self._encode,
            lambda rows: self._cells(index.rows[rows], queries),
            weights=None if weights is None else weights[kept],
            row_numbers=self._kept,
            target_name=training.target_names[output] if training.target_names else "target",
        )

    def _cells(self, rows: Any, queries: Any) -> dict[str, Any]:
        """Encoded rows by column; of sparse ones, only the columns that the queries use."""
        if self._encoder.precomputed:
            return {}
        if queries is not None and sparse.issparse(self._index.rows):
            used = np.unique(queries.nonzero()[1])
            values = sparse.csr_array(rows)[:, used].toarray().T
            return {f"x{column}": cells for column, cells in zip(used, values, strict=True)}
        return self._encoder.columns.decode(rows.toarray() if sparse.issparse(rows) else rows)

    def _poll(self, X: Any) -> tuple[Iterator[Neighborhoods], int, Rule]:
        """The voters for `X` in batches, the number of queries, and how to count the votes."""
        rule = self._rule()
        queries = self._queries(X, rule[0] or 0)
        return self._voters(queries, rule), queries.rows.shape[0], rule

    def _rule(self) -> Rule:
        raise NotImplementedError

    def _voters(self, queries: Queries, rule: Rule) -> Iterator[Neighborhoods]:
        raise NotImplementedError

    def _estimate(
        self, batches: Iterable[Neighborhoods], count: int, rule: Rule, output: int
    ) -> np.ndarray:
        """One output's probabilities or means."""
        raise NotImplementedError

    def _with_outliers(self, explanation: "Explanation", output: int) -> "Explanation":
        return explanation


class NearestVoting(KNeighborsQueries, Voting):
    """The k nearest rows vote, and any that tie with the last of them."""

    def _rule(self) -> Rule:
        check_weights(self.weights)
        return check_count(self.n_neighbors), self.weights, None

    def _voters(self, queries: Queries, rule: Rule) -> Iterator[Neighborhoods]:
        try:
            yield from self._index.neighborhoods(queries.rows, rule[0] or 0, queries.leave_out)
        except CellError as error:
            raise located(error, self._encoder, queries.table) from None


class RadiusVoting(RadiusQueries, Voting):
    """The rows within the radius vote."""

    def _rule(self) -> Rule:
        check_weights(self.weights)
        return None, self.weights, check_radius(self.radius)

    def _voters(self, queries: Queries, rule: Rule) -> Iterator[Neighborhoods]:
        return self._within(queries)
