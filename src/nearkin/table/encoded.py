"""Encoded rows: a dense matrix, and beside it a sparse block for each column of text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.arrays import appended


@dataclass(frozen=True, eq=False, slots=True)
class Encoded:
    """Some rows of a table as numbers. Indexing it takes rows, as with an array.

    A text is encoded twice. Its few principal components are coordinates of `matrix`, where a
    distance can use them. Its TF-IDF weights are in `terms`, under the coordinate of its first
    component, and they go wherever that coordinate goes.
    """

    matrix: np.ndarray  # (rows, coordinates), with NaN for gaps
    terms: Mapping[int, sparse.csr_array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: Any) -> "Encoded":
        return Encoded(self.matrix[rows], {at: block[rows] for at, block in self.terms.items()})

    def reordered(self, coordinates: np.ndarray) -> "Encoded":
        """The rows with their coordinates in another order."""
        terms = {coordinates.tolist().index(at): block for at, block in self.terms.items()}
        return Encoded(self.matrix.take(coordinates, axis=1), terms)

    def followed_by(self, more: "Encoded") -> "Encoded":
        """These rows and then `more`, in amortised constant time for each."""
        terms = {at: appended(block, more.terms[at]) for at, block in self.terms.items()}
        return Encoded(appended(self.matrix, more.matrix), terms)

    def versions(self, matrices: np.ndarray) -> "Encoded":
        """Several versions of these rows, one after another, from a stack of changed matrices."""
        repeated = np.tile(np.arange(len(self)), len(matrices))
        terms = {at: block[repeated] for at, block in self.terms.items()}
        return Encoded(np.concatenate(matrices), terms)

    def taking(self, cells: np.ndarray, other: "Encoded") -> "Encoded":
        """These rows with the marked `cells` taken from the `other` rows."""
        cells, terms = np.broadcast_to(cells, self.matrix.shape), {}
        for at, block in self.terms.items():
            both = sparse.vstack([block, other.terms[at]], "csr")
            terms[at] = both[np.arange(len(self)) + len(self) * cells[:, at]]
        return Encoded(np.where(cells, other.matrix, self.matrix), terms)

    def mixed(self, rows: np.ndarray) -> "Encoded":
        """New rows, each of whose cells comes from the row that `rows` has in its place."""
        terms = {at: block[rows[:, at]] for at, block in self.terms.items()}
        return Encoded(np.take_along_axis(self.matrix, rows, axis=0), terms)
