"""What can be said of two cells besides their distance: kilometres, and the words they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nearkin.similar.measures import Spelling
from nearkin.table import Field
from nearkin.table.frames import as_column
from nearkin.table.kinds.place import PlaceField, kilometres
from nearkin.table.kinds.vector import VectorField
from nearkin.table.words.terms import words_in

_MOST_WORDS = 4

Cells = Mapping[str, list[Any]]


@dataclass(frozen=True, eq=False)
class Remarks:
    """The columns of a metric that are not plain values."""

    places: list[PlaceField]
    vectors: list[str]
    long_texts: dict[str, Spelling]

    @classmethod
    def of(cls, fields: Iterable[Field], spellings: Mapping[str, Spelling] | None = None) -> Self:
        fields = list(fields)
        return cls(
            [field for field in fields if isinstance(field, PlaceField) and field.width],
            [field.name for field in fields if isinstance(field, VectorField) and field.used],
            {name: spelling for name, spelling in (spellings or {}).items() if spelling.by_words},
        )

    def kilometres(self, queries: Cells, rows: Cells) -> dict[str, np.ndarray]:
        """For each place, by its latitude's name, how far each query is from its row."""

        def block(place: PlaceField, cells: Cells) -> np.ndarray:
            names = place.name, *place.partners
            return place.encode(*(as_column(pd.Series(cells[n], dtype=object), n) for n in names))

        return {p.name: kilometres(block(p, queries), block(p, rows)) for p in self.places}

    def shared_words(
        self, query: Mapping[str, Any], row: Mapping[str, Any]
    ) -> dict[str, list[str]]:
        """For each column of long text, the rarest words of the row that the query has too."""
        shared = {}
        for name, spelling in self.long_texts.items():
            words = list({w.casefold(): w for w in words_in(str(row[name] or ""))}.values())
            weights = spelling.weights([str(query[name] or ""), *words])
            products = (weights[1:] @ weights[[0]].T).toarray().ravel()
            ranked = np.argsort(-products, kind="stable")[:_MOST_WORDS]
            shared[name] = [words[at] for at in ranked if products[at]]
        return shared
