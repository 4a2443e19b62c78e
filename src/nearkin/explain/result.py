"""The rows behind each answer, as plain data."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.core.display import rendered
from nearkin.core.python_values import jsonable

if TYPE_CHECKING:
    import pandas as pd

# A number for a regressor; one number per class, in the order of `classes`, for a classifier.
Amount = float | np.ndarray


@dataclass(frozen=True, eq=False)
class Neighbor:
    """One training row that voted.

    Attributes
    ----------
    row : int
        Its position, from 0, in the table that the model was fitted on.
    id : object
        Its value in the identifier column, or None if the model has none.
    target : object
        Its label or value.
    distance, share : float
        How far it is from the query, and its part of the vote.
    contribution : float or ndarray
        What it adds to the estimate: `share` times its value, or `share` at its class.
    values : mapping
        Its cells in their original units; None is a gap.
    near, far : tuple of str
        The columns that bring it closer than rows usually are, and those that make up most of
        its distance, strongest first. Empty if the metric does not split by column.
    """

    row: int
    id: Any
    target: Any
    distance: float
    share: float
    contribution: Amount
    values: Mapping[str, Any]
    near: tuple[str, ...]
    far: tuple[str, ...]
    _parts: np.ndarray | None = field(repr=False)

    @property
    def column_distances(self) -> dict[str, float] | None:
        """Each column's part of `distance`, or None if the metric does not split by column."""
        if self._parts is None:
            return None
        return dict(zip(self.values, self._parts.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Answer:
    """One query, its prediction, and what the prediction is made of.

    The neighbours' contributions, `remainder` and `correction` add up to `estimate`.

    Attributes
    ----------
    row : int
        The query's position in the table that was explained.
    values : mapping
        The query's cells.
    prediction : object
        The label or value predicted.
    estimate : float or ndarray
        The value predicted, or the probability of each class.
    neighbors : list of Neighbor
        The rows with the largest shares of the vote: nearest first, or for an Auto estimator,
        largest share first.
    remainder : float or ndarray
        What the voters that are not listed add. With no voter at all, the model's fallback.
    remainder_rows : int
        How many voters are not listed.
    remainder_share : float
        The part of the vote that is not listed.
    correction : float or ndarray
        What an Auto estimator adds to the vote; zero for the others.
    """

    row: int
    values: Mapping[str, Any]
    prediction: Any
    estimate: Amount
    neighbors: list[Neighbor]
    remainder: Amount
    remainder_rows: int
    remainder_share: float
    correction: Amount


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What `model.explain(X)` returns: one `Answer` per row of `X`.

    It prints as tables in a terminal and a notebook. Index it to get an `Answer`, or slice it.

    Attributes
    ----------
    answers : list of Answer
    columns : list of str
        The columns that the model compares.
    classes : list or None
        The labels, for a classifier.
    target_name, id_name : str
        What the target and the identifier columns are called; `id_name` may be None.
    """

    answers: list[Answer]
    columns: list[str]
    classes: list[Any] | None
    target_name: str
    id_name: str | None

    def __len__(self) -> int:
        return len(self.answers)

    def __iter__(self) -> Iterator[Answer]:
        return iter(self.answers)

    def __getitem__(self, place: int | slice) -> Any:
        if isinstance(place, slice):
            return replace(self, answers=self.answers[place])
        return self.answers[place]

    def renumbered(self, rows: Sequence[int]) -> "Explanation":
        """The same answers, with `rows` as the queries' row numbers."""
        answers = [
            replace(answer, row=int(row)) for answer, row in zip(self.answers, rows, strict=True)
        ]
        return replace(self, answers=answers)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with one line per query and neighbour.

        Its columns are `query`, `prediction`, `row`, `id` (if the model has one), `target`,
        `distance`, `share`, `near` and `far`, then the neighbour's own cells. One of those whose
        name is taken gets a trailing underscore.
        """
        import pandas as pd

        own = ["row", *["id"] * bool(self.id_name), "target", "distance", "share", "near", "far"]
        names = ["query", "prediction", *own]
        for column in self.columns:
            while column in names:
                column += "_"
            names.append(column)
        lines = [
            [answer.row, answer.prediction, *(getattr(kin, x) for x in own), *kin.values.values()]
            for answer in self
            for kin in answer.neighbors
        ]
        return pd.DataFrame(lines, columns=names)

    def to_dict(self) -> dict[str, Any]:
        """The whole explanation as the lists, dicts, text and numbers that JSON can hold."""
        answers = [
            {**vars(answer), "neighbors": [_fields(kin) for kin in answer.neighbors]}
            for answer in self
        ]
        return jsonable({**vars(self), "answers": answers})

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=indent)

    def __repr__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Any:
        from nearkin.explain.rendering import for_terminal

        return for_terminal(self, options.max_width)

    def _repr_html_(self) -> str:
        from nearkin.explain.rendering import as_html

        return as_html(self)


def _fields(neighbor: Neighbor) -> dict[str, Any]:
    public = {name: value for name, value in vars(neighbor).items() if name != "_parts"}
    return {**public, "column_distances": neighbor.column_distances}
