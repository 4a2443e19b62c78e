"""Counterfactuals: the fewest and smallest changes to a row that would reverse its decision.

Every new value is a cell of an *example*, a real row that gets the wanted class. The search has
three steps, and each asks the model about all of its candidates:

1. Take the examples nearest to the row, and try their cells one at a time.
2. If none is enough, combine the best of them by beam search, until some set is.
3. Drop and shrink the changes for as long as the decision holds.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.auto.fitted import Fitted
from nearkin.auto.model import Model
from nearkin.core import progress
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.distance import ScaledSpace
from nearkin.explain.answers import Counterfactual
from nearkin.search import Index
from nearkin.table import Field
from nearkin.table.encoded import Encoded
from nearkin.table.names import name_meant
from nearkin.vote.decision import class_position

_JUDGED_ROWS = 6000  # of each of two classes, or shared among more; examples come from them
_NEAR_EXAMPLES = 64
_MOST_COLUMNS = 32  # the weightiest; the others hardly move an answer
_CELLS_PER_COLUMN = 6
_BEAM, _DEEPEST = 6, 8  # sets of changes that are kept; changes, past which whole rows are tried
_FRACTIONS = 1 - np.linspace(0, 1, 12)[1:-1] ** 2  # of a change, tried in each round of shrinking

_OWN = -1  # in place of an example, where a cell stays as it is


class CounterfactualSearch:
    """Finds counterfactuals for one `Fitted`, and keeps its examples from call to call."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._examples: dict[int, _Examples] = {}

    def find(
        self, rows: Encoded, to: Any, fixed: Any, decisions: np.ndarray | None = None
    ) -> list[Counterfactual]:
        """One for each row. Pass their `decisions`, if those were not made as for new rows."""
        fitted, classes = self.fitted, self.fitted.encoder.target.classes
        if classes is None:
            raise InputError("A counterfactual changes a class, and this model predicts a number.")
        columns, labels = self._changeable(fixed), plain_values(classes)
        asked = None if to is None else class_position(to, classes)
        estimates = fitted.estimates(rows)
        decisions = fitted.rule.decide(estimates) if decisions is None else decisions
        # By default the runner-up is wanted, which of two classes is the other.
        rivals = np.where(np.arange(len(labels)) == decisions[:, None], -1, estimates).argmax(1)
        wanted, found = rivals if asked is None else np.full(len(rows), asked), {}
        with progress.task("Finding changes", len(rows)) as advance:
            for model, routed in fitted.routed(rows):
                for at, code in zip(routed.tolist(), wanted[routed].tolist(), strict=True):
                    found[at] = Counterfactual(labels[code], {}, estimates[at])
                    if code != decisions[at]:
                        query = _Query(fitted, model, rows[[at]], code, self._of(code), columns)
                        found[at] = Counterfactual(labels[code], *query.solved())
                    advance(1)
        return [found[at] for at in range(len(rows))]

    def _changeable(self, fixed: Any) -> np.ndarray:
        """The used columns that may change, by position. The time and the subject never do."""
        encoder, weights = self.fitted.encoder, self.fitted.input_weights
        schema = encoder.schema
        keys = fixed if isinstance(fixed, Iterable) and not isinstance(fixed, str) else [fixed]
        names = {schema.field(name_meant(x, schema.names)).name for x in keys if x is not None}
        names |= {*encoder.time_names, *encoder.subject_names}
        free = [
            at for at, own in enumerate(schema.used) if _is_scalar(own) and own.name not in names
        ]
        free.sort(key=lambda at: (-weights[schema.used[at].name], schema.used[at].name))
        return np.array(free[:_MOST_COLUMNS], np.int64)

    def _of(self, code: int) -> "_Examples":
        """The rows that get a class. Those that truly have it are preferred, if there are some."""
        if code not in self._examples:
            positions, decisions = self._judged
            own = positions[decisions == code]
            true = own[self.fitted.training.targets[own] == code]
            chosen = true if len(true) >= _NEAR_EXAMPLES else own
            self._examples[code] = _Examples(self.fitted.training.encoded[chosen], self._space)
        return self._examples[code]

    @cached_property
    def _judged(self) -> tuple[np.ndarray, np.ndarray]:
        """Some stored rows of every class, and the decision on each."""
        training = self.fitted.training
        share = max(_NEAR_EXAMPLES, 2 * _JUDGED_ROWS // training.task.n_outputs)
        members = (np.flatnonzero(training.targets == x) for x in range(training.task.n_outputs))
        positions = np.concatenate([own[:share] for own in members])
        return positions, self.fitted.rule.decide(
            self.fitted.estimates(training.encoded[positions])
        )

    @cached_property
    def _space(self) -> ScaledSpace:
        """The default distance, since the model's own is blind to a monotone column."""
        training = self.fitted.training
        return ScaledSpace.fit(
            training.rows, training.coordinates, training.tails, sample=_JUDGED_ROWS
        )


def _is_scalar(field: Field) -> bool:
    """Whether a cell is one number, date or level. Another's text or place is no advice."""
    return any(role != "part" for role in field.roles)


@dataclass(frozen=True, eq=False)
class _Examples:
    """Real rows that get one class."""

    rows: Encoded
    space: ScaledSpace

    @cached_property
    def points(self) -> np.ndarray:
        """With numbers as z-scores, in which the size of a change is measured."""
        return self.space.points(self.rows.matrix)

    @cached_property
    def index(self) -> Index:
        return Index(self.points, self.space.metric, n_jobs=1)

    @cached_property
    def orders(self) -> np.ndarray:
        """(rows, coordinates): the rows by each coordinate, with gaps last."""
        return np.argsort(self.points, axis=0, kind="stable")


@dataclass(eq=False)
class _Query:
    """The search for one row.

    A *candidate* has a number for each changeable column: the example whose cell it takes, or _OWN.
    """

    fitted: Fitted
    model: Model
    row: Encoded
    wanted: int
    examples: _Examples
    columns: np.ndarray
    _answers: dict[bytes, np.ndarray] = field(default_factory=dict)  # by candidate

    def solved(self) -> tuple[dict[str, Any] | None, np.ndarray | None]:
        """The new cells by column, and the probabilities with them; or None twice."""
        count = len(self.examples.rows)
        if not (count and len(self.columns)):
            return None, None
        near = self.examples.index.nearest(self._point[None], min(_NEAR_EXAMPLES, count))[1][0]
        for sources in (near, np.arange(count))[: 1 + (count > len(near))]:
            if len(working := self._first_that_work(sources)):
                best = self._shrunk(working)
                cells = self.fitted.encoder.decode(self._rows(best[None]).matrix)
                names = [
                    self.fitted.encoder.schema.used[x].name for x in self.columns[best != _OWN]
                ]
                changes = {name: cells[name][0] for name in cells if name in names}
                return changes, self._answers[best.tobytes()]
        return None, None

    def _first_that_work(self, sources: np.ndarray) -> np.ndarray:
        """Candidates with as few of these examples' cells as it takes, if there are any."""
        singles = np.vstack([*self._singles(sources)])
        if not len(singles):
            return singles
        margins, works = self._judged(singles)
        by_margin = singles[np.argsort(-margins, kind="stable")]
        firsts = np.unique((by_margin != _OWN).argmax(axis=1), return_index=True)[1]
        candidates, moves = singles, by_margin[np.sort(firsts)]  # the best cell for each column
        beam = moves[:_BEAM]
        for _ in range(1, min(_DEEPEST, len(moves))):
            if works.any():
                break
            is_new = ~((beam[:, None] != _OWN) & (moves != _OWN)).any(axis=2)
            candidates = np.unique(np.maximum(beam[:, None], moves)[is_new], axis=0)
            margins, works = self._judged(candidates)
            beam = candidates[np.argsort(-margins, kind="stable")[:_BEAM]]
        if not works.any():  # some columns only act together
            sources = sources[: 8 * _NEAR_EXAMPLES, None]
            candidates = self._real_changes(np.tile(sources, len(self.columns)))
            works = self._judged(candidates)[1]
        return candidates[works]

    def _singles(self, sources: np.ndarray) -> Iterator[np.ndarray]:
        """For each column, candidates that change it alone: over its range, or to usual levels."""
        for place, coordinate in enumerate(self._coordinates.tolist()):
            values = self.examples.points[sources, coordinate]
            differs = ~np.isnan(values) & (values != self._point[coordinate])
            _, first, counts = np.unique(values[differs], return_index=True, return_counts=True)
            if self._is_number[place]:
                evenly = np.linspace(0, len(first) - 1, min(len(first), _CELLS_PER_COLUMN))
                chosen = evenly.round().astype(np.int64)
            else:
                chosen = np.argsort(-counts, kind="stable")[:_CELLS_PER_COLUMN]
            yield self._with(self._unchanged, place, sources[differs][first[chosen]])

    def _shrunk(self, working: np.ndarray) -> np.ndarray:
        """The cheapest candidate that works, by descent from the best few of these."""
        working = self._cheapest(working)
        changed = np.unique(working != _OWN, axis=0, return_index=True)[1]
        starts, best = working[np.sort(changed)[:_BEAM]], None
        while best is None or not np.array_equal(best, starts[0]):
            best = starts[0]
            candidates = np.vstack([starts, *(x for own in starts for x in self._smaller(own))])
            starts = self._cheapest(candidates[self._judged(candidates)[1]])[:1]
        return best

    def _smaller(self, candidate: np.ndarray) -> Iterator[np.ndarray]:
        """Candidates with one change dropped or shortened, and with all of them shortened."""
        places = np.flatnonzero(candidate != _OWN).tolist()
        together = np.tile(candidate, (len(_FRACTIONS), 1))
        for place in places:
            together[:, place] = between = self._between(place, candidate[place])
            yield self._with(candidate, place, np.append(between, [_OWN] * (len(places) > 1)))
        yield together

    def _between(self, place: int, source: int) -> np.ndarray:
        """Examples whose numbers lie on the way from the row's own to that of `source`."""
        coordinate = self._coordinates[place]
        own, order = self._point[coordinate], self.examples.orders[:, coordinate]
        if not self._is_number[place] or np.isnan(own):
            return np.full(len(_FRACTIONS), source)
        values = self.examples.points[order, coordinate]
        end = self.examples.points[source, coordinate]
        steps = own + (end - own) * _FRACTIONS
        # Each step goes on to the next real value, which lies at `end` at the latest.
        found = values.searchsorted(steps) if end > own else values.searchsorted(steps, "right") - 1
        return np.where(values[found] == own, source, order[found])

    def _cheapest(self, candidates: np.ndarray) -> np.ndarray:
        """The candidates by their number of changes, and then size. A level or a gap counts 1."""
        new, changed = self.examples.points[candidates, self._coordinates], candidates != _OWN
        sizes = np.where(self._is_number, np.abs(new - self._point[self._coordinates]), 1.0)
        sizes = (np.nan_to_num(sizes, nan=1.0) * changed).sum(axis=1)
        return candidates[np.lexsort((sizes, changed.sum(axis=1)))]

    def _real_changes(self, candidates: np.ndarray) -> np.ndarray:
        """The candidates without cells that are gaps or the row's own, if any others are left."""
        new = self.examples.points[candidates, self._coordinates]
        differs = ~np.isnan(new) & (new != self._point[self._coordinates])
        return np.where(differs, candidates, _OWN)[differs.any(axis=1)]

    def _judged(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The wanted class's margin under each candidate, and whether it is then predicted."""
        keys = [candidate.tobytes() for candidate in candidates]
        if new := {key: at for at, key in enumerate(keys) if key not in self._answers}:
            estimates = self.model.estimate(self._rows(candidates[list(new.values())])).values
            self._answers.update(zip(new, estimates, strict=True))
        n_classes, rule = self.model.training.task.n_outputs, self.fitted.rule
        answers = np.reshape([self._answers[key] for key in keys], (-1, n_classes))
        return rule.margins(answers)[:, self.wanted], rule.decide(answers) == self.wanted

    def _rows(self, candidates: np.ndarray) -> Encoded:
        """The row as each candidate would change it."""
        by_column = np.full((len(candidates), len(self.fitted.encoder.schema.used)), _OWN)
        by_column[:, self.columns] = candidates
        sources = by_column[:, self._owners]
        copies = self.row[np.zeros(len(candidates), np.int64)]
        return copies.taking(sources != _OWN, self.examples.rows.mixed(sources))

    def _with(self, candidate: np.ndarray, place: int, sources: np.ndarray) -> np.ndarray:
        """Copies of a candidate, with one column taken from each of these examples."""
        copies = np.tile(candidate, (len(sources), 1))
        copies[:, place] = sources
        return copies

    @property
    def _unchanged(self) -> np.ndarray:
        return np.full(len(self.columns), _OWN)

    @cached_property
    def _point(self) -> np.ndarray:
        return self.examples.space.points(self.row.matrix)[0]

    @cached_property
    def _owners(self) -> np.ndarray:
        """The column of each coordinate."""
        return np.array([coordinate.column for coordinate in self.fitted.encoder.coordinates])

    @cached_property
    def _coordinates(self) -> np.ndarray:
        """Where each changeable column has its number or its level's code."""
        is_value = [coordinate.role != "part" for coordinate in self.fitted.encoder.coordinates]
        return ((self._owners == self.columns[:, None]) & is_value).argmax(axis=1)

    @cached_property
    def _is_number(self) -> np.ndarray:
        return self.examples.space.is_number[self._coordinates]
