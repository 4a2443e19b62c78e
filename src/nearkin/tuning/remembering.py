"""An index that searches once for all the settings that a scorer is called on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import joblib
import numpy as np

from nearkin.plain.model import PlainModel
from nearkin.search import Index, LeaveOut, Neighborhoods


def remembering(model: PlainModel, most: int) -> PlainModel:
    """The model, answering the same queries again from one search for `most` neighbours."""
    return replace(model, index=cast(Index, _RememberingIndex(model.index, most)))


class _RememberingIndex:
    """A scorer meets a real estimator, which holds this, and so may ask it anything."""

    def __init__(self, index: Index, most: int) -> None:
        self._index = index
        self._most = min(most, index.n_rows)
        self._last: tuple[Any, list[Neighborhoods]] = (None, [])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._index, name)

    def neighborhoods(
        self, Q: Any, k: int, leave_out: LeaveOut | None = None
    ) -> Iterator[Neighborhoods]:
        if leave_out is not None or k > self._most:
            return self._index.neighborhoods(Q, k, leave_out)
        return self._recall(self._index.neighborhoods, Q, self._most)

    def within(
        self, Q: Any, radius: Any, leave_out: LeaveOut | None = None
    ) -> Iterator[Neighborhoods]:
        if leave_out is not None or np.ndim(radius):
            return self._index.within(Q, radius, leave_out)
        return self._recall(self._index.within, Q, radius)

    def _recall(self, search: Any, Q: Any, extent: float) -> Iterator[Neighborhoods]:
        question = search, extent, joblib.hash(Q)
        if question != self._last[0]:
            self._last = question, list(search(Q, extent))
        return iter(self._last[1])
