"""Assessment: predictions with their uncertainty, and the warnings that a query deserves."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto.encoder import Encoder
from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.model import Model
from nearkin.core.display import cell, counted, printable
from nearkin.core.errors import warn
from nearkin.core.threads import spans
from nearkin.explain.protocols import Assessment
from nearkin.table.encoded import Encoded
from nearkin.table.text import quoted

_BEYOND = 0.05  # of a column's range; a number no farther out than this is still near the last


def assess(
    fitted: Fitted,
    rows: Encoded,
    stored: np.ndarray,
    unseen: dict[str, int],
    coverage: float | None,
    levels: np.ndarray | None = None,
) -> Assessment:
    """Assess encoded rows. One with a position in `stored`, not -1, is that row and is left out."""
    encoder, found = fitted.encoder, dict[str, np.ndarray]()

    def enter(model: Model, positions: np.ndarray, estimates: Estimates) -> None:
        own = rows[positions]
        findings = _findings(model, own, estimates)
        if coverage is not None:
            findings["bounds"] = fitted.bounds(model, own, estimates, coverage)
        if levels is not None:
            findings["quantiles"] = model.quantiles(own, estimates, levels)
        for name, part in findings.items():
            if name not in found:
                found[name] = np.empty((len(rows), *part.shape[1:]), part.dtype)
            found[name][positions] = part

    new, own = np.flatnonzero(stored < 0), np.flatnonzero(stored >= 0)
    for model, batch in fitted.batches(rows[new]):
        enter(model, new[batch], model.estimate(rows[new[batch]]))
    for span in spans(len(own), fitted.batch_size):
        enter(fitted.main, own[span], fitted.main.estimate_training(stored[own[span]]))
    values, classes = found["values"], encoder.target.classes
    later = fitted.is_later(rows)
    equal = np.where(stored < 0, fitted.matches(rows), stored)
    return Assessment(
        prediction=values if classes is None else classes[fitted.rule.decide(values)],
        probabilities=None if classes is None else values,
        baseline=found["baseline"],
        baseline_name=fitted.obvious_answer if later.any() else None,
        interval=found.get("bounds") if classes is None else None,
        quantiles=found.get("quantiles"),
        sets=None if classes is None else found.get("bounds"),
        remoteness=found["remoteness"],
        later=later,
        new_subject=fitted.is_new_subject(rows),
        training_row=np.where(equal < 0, -1, encoder.row_numbers[equal]),
        unseen=unseen,
        filled=encoder.counts(found["filled"]),
        outside=encoder.counts(found["outside"]),
        far_columns=encoder.counts(found["far"]),
    )


def _findings(model: Model, rows: Encoded, estimates: Estimates) -> dict[str, np.ndarray]:
    """What one model finds about its rows, with a line for each."""
    remoteness = model.remoteness(rows, estimates)
    return {
        "values": model.training.task.reported(estimates.values),
        "baseline": model.training.task.reported(model.baseline(rows)),
        "remoteness": remoteness,
        "filled": model.unusual.rare_gaps(rows.matrix),
        "outside": model.unusual.excess(rows.matrix) > 0,
        "far": model.far_cells(rows, remoteness > 1),
    }


def warn_of_unusual_cells(fitted: Fitted, rows: Encoded) -> None:
    """Name the columns in which cells widen an interval or a set by much."""
    causes = {
        "blank, which it seldom was in training": lambda m, own: m.unusual.rare_gaps(own.matrix),
        "far outside its training range": lambda m, own: m.unusual.far(own.matrix),
    }
    for cause, find in causes.items():
        for name, count in fitted.encoder.counts(fitted.answer(rows, find)).items():
            warn(f"The answer is less sure in {counted(count, 'row')}: {quoted(name)} is {cause}.")


@dataclass(frozen=True, eq=False)
class Queries:
    """Queries as they were given, about which an explanation may have to warn its reader."""

    encoder: Encoder
    cells: Mapping[str, list[Any]]
    unseen: Mapping[str, Collection[int]]  # by column, the queries with a new level
    equal: np.ndarray  # per query, a stored row that it equals, or -1
    left_out: bool  # whether such a row is answered without itself

    def training_row(self, query: int) -> int | None:
        """The number of the stored row that a query equals."""
        return None if self.equal[query] < 0 else int(self.encoder.row_numbers[self.equal[query]])

    def beyond(self, model: Model, rows: Encoded) -> list[list[str]]:
        """For each encoded row, the columns in which it lies outside the training rows."""
        return [*map(self._names, model.unusual.excess(rows.matrix) > _BEYOND)]

    def warnings(
        self, model: Model, rows: Encoded, queries: np.ndarray, estimates: Estimates
    ) -> list[tuple[str, ...]]:
        """The sentences for some of the queries, whose encoded `rows` go to `model`."""
        beyond, rare_gaps = self.beyond(model, rows), model.unusual.rare_gaps(rows.matrix)
        remote = model.remoteness(rows, estimates) > 1
        far = model.far_cells(rows, remote)

        def sentences(place: int, query: int) -> Iterator[str]:
            if (number := self.training_row(query)) is not None:
                part = "was left out" if self.left_out else "votes on it and so flatters the answer"
                yield f"This row equals training row {number}, which {part}."
            if beyond[place]:
                ends = self.encoder.decode(model.unusual.mirrored(rows.matrix[[place]])[0])
                yield from (_outside(x, self.cells[x][query], ends[x][0]) for x in beyond[place])
            elif remote[place]:
                names = _listed(self._names(far[place]))
                chiefly = names and f", chiefly in {names}"
                yield f"This row is unlike any training row{chiefly}, so the answer is less sure."
            new = [name for name, found in self.unseen.items() if query in found]
            for name in new:
                level = cell(self.cells[name][query], 40)
                yield f"No training row has {level} as its {_listed([name])}."
            if gaps := _listed([x for x in self._names(rare_gaps[place]) if x not in new]):
                yield f"Not given: {gaps}. Few training rows lack that, so the answer is less sure."

        return [tuple(sentences(place, query)) for place, query in enumerate(queries.tolist())]

    def _names(self, marked: np.ndarray) -> list[str]:
        """The input columns of the marked coordinates."""
        coordinates = sorted(self.encoder.coordinates[place] for place in np.flatnonzero(marked))
        return list(dict.fromkeys(coordinate.name for coordinate in coordinates))


def _outside(name: str, value: Any, end: Any) -> str:
    numbers = isinstance(value, int | float) and isinstance(end, int | float)
    by = f"{cell(abs(value - end))} " if numbers else ""
    return (
        f"{_listed([name])} is {cell(value)}, which is {by}beyond the training rows' range; that "
        f"ends at {cell(end)}. No row shows what that is worth, so the answer is less sure."
    )


def _listed(names: list[str]) -> str:
    return printable(", ".join(names), 120)
