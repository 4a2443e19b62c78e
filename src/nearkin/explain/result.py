"""`Explanation`, which `explain` returns, and its forms: text, a frame, JSON and HTML."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.core.display import rendered
from nearkin.core.errors import InputError
from nearkin.core.python_values import jsonable
from nearkin.explain.answers import Answer, Neighbor, Topic
from nearkin.explain.customer import CustomerWording
from nearkin.explain.page_settings import PageSettings
from nearkin.explain.rendering import filled, for_terminal
from nearkin.explain.rows import frame_of
from nearkin.explain.sheet import sheet, sheets
from nearkin.explain.wording import Wording

if TYPE_CHECKING:
    import pandas as pd

_RECORDS = ("answers", "neighbors", "past", "counterfactual")
_DEFERRED = {
    Answer: ["baseline", "reasons", "adjusted_mean", "outcomes"],
    Neighbor: ["adjustments", "adjusted"],
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Topic):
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
    categories : list of str
        The columns whose cells are levels.
    places : pairs of str
        The columns that hold a latitude and its longitude. The latitude has the reason for both.
    overall : float or ndarray
        The mean target of the training rows, or each class's share of them.
    spread : float
        The standard deviation of a target that is a value.
    threshold : dict
        For each class that has one, the probability from which it is predicted.
    coverage : float or None
        The share of rows for which `interval` or `prediction_set` should hold the truth.
    """

    answers: list[Answer]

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
        own = ["row", *["id"] * bool(self.id_name), "target", "distance", "share", "near", "far"]
        answers = [answer for answer in self for _ in answer.neighbors]
        neighbors = [kin for answer in self for kin in answer.neighbors]
        return frame_of(
            [
                ("query", [answer.row for answer in answers]),
                ("prediction", [answer.prediction for answer in answers]),
                *((name, [getattr(kin, name) for kin in neighbors]) for name in own),
                *((name, [kin.values[name] for kin in neighbors]) for name in self.columns),
            ]
        )

    def to_dict(self, *, reasons: bool = True) -> dict[str, Any]:
        """The whole explanation as the lists, dicts, text and numbers that JSON can hold.

        `reasons=False` leaves out the reasons, adjustments and outcomes, which take most time.
        """
        return json.loads(self.to_json(reasons=reasons))

    def to_json(self, indent: int | None = None, *, reasons: bool = True) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self, indent=indent, default=partial(_for_json, reasons))

    def to_html(self, *, rows: bool = True, source: str | None = None, settings: Any = None) -> str:
        """A printable page for one answer, which loads nothing.

        Parameters
        ----------
        rows : bool
            Whether to show the training rows.
        source : str, optional
            The name of the data, for the footer.
        settings : path or dict, optional
            A TOML file, or its contents, with a title, labels and units. They make it a page for a
            customer, which names no row, file or column, and shows a decision without other rows.
        """
        if len(self) != 1:
            raise InputError(
                f"A page holds one answer, not {len(self):,}. Slice one, as in explanation[:1]."
            )
        words = Wording(self, self[0])
        if settings is not None:
            if self[0].reasons is None:
                raise InputError("A page for a customer needs the reasons of an Auto estimator.")
            words = CustomerWording(self, self[0], PageSettings.read(settings))
            words.check()
            rows, source = rows and self.classes is None, None
        return filled("explain/case.html", worded=([sheet(words, rows)], ""), source=source)

    def __repr__(self) -> str:
        return rendered(self)

    def __rich_console__(self, console: Any, options: Any) -> Any:
        return for_terminal(*sheets(self, self.answers), options.max_width, options.ascii_only)

    def _repr_html_(self) -> str:
        return filled("explain/explanation.html", worded=sheets(self, self.answers))

    __html__ = _repr_html_  # a template takes it as it is: it has been escaped


def _for_json(reasons: bool, record: Any) -> Any:
    """One level of an explanation. Only its stored fields can hold a gap or a date."""
    if isinstance(record, np.ndarray):
        return record.tolist()
    fields = {
        name: value if name in _RECORDS else jsonable(value)
        for name, value in vars(record).items()
        if not name.startswith("_")
    }
    computed = ["column_distances"] if isinstance(record, Neighbor) else []
    computed += _DEFERRED.get(type(record), []) if reasons else []
    return fields | {name: getattr(record, name) for name in computed}
