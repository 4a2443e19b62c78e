"""The rows that an estimator remembers, with their targets and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.arrays import require
from nearkin.core.errors import InputError
from nearkin.core.growing import appended
from nearkin.vote.targets import Labels, read_sample_weight, read_values


@dataclass(frozen=True)
class Training:
    """Encoded rows, those of weight zero included."""

    rows: Any
    targets: Any = None  # Labels, an array of values, or None
    sample_weight: np.ndarray | None = None
    target_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def weights(self, class_weight: Any) -> np.ndarray | None:
        """Each row's sample weight times its classes' weights; None where all count the same."""
        if class_weight is None:
            return self.sample_weight
        factors = self.targets.factors(class_weight, self.targets.masses(self.sample_weight))
        return factors * self._sample_weights()

    def following(self, earlier: "Training") -> "Training":
        """This batch, fit to come after `earlier`: with its classes and its outputs."""
        old = earlier.targets
        if isinstance(old, Labels):
            return replace(self, targets=self.targets.including(old.classes))
        if old is not None and self.targets.shape[1:] != old.shape[1:]:
            raise InputError(
                f"y has shape {self.targets.shape}, but for the earlier rows it had {old.shape}."
            )
        return self

    def followed_by(self, batch: "Training", rows: Any = None) -> "Training":
        """These rows and then a `following` batch. `rows` are all of them, if already joined."""
        targets, weights = self.targets, None
        if isinstance(targets, Labels):
            targets = targets.followed_by(batch.targets)
        elif targets is not None:
            targets = appended(targets, batch.targets)
        if self.sample_weight is not None or batch.sample_weight is not None:
            weights = appended(self._sample_weights(), batch._sample_weights())
        rows = appended(self.rows, batch.rows) if rows is None else rows
        return Training(rows, targets, weights, self.target_names)

    def _sample_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def state(self) -> dict[str, Any]:
        """The training set as JSON and plain arrays."""
        rows, targets = self.rows, self.targets
        if sparse.issparse(rows):
            rows = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
        return {
            "rows": rows,
            "targets": targets.state() if isinstance(targets, Labels) else targets,
            "sample_weight": self.sample_weight,
            "target_names": list(self.target_names),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], width: int) -> "Training":
        """The training set that `state` wrote. Anything inconsistent is refused."""
        rows, targets = state["rows"], state["targets"]
        if isinstance(rows, Mapping):
            parts = rows["data"], rows["indices"], rows["indptr"]
            rows = sparse.csr_array(parts, shape=(len(rows["indptr"]) - 1, width))
            rows.check_format(full_check=True)
        require(rows.ndim == 2 and rows.shape[1] == width and 0 not in rows.shape)
        count = rows.shape[0]
        if isinstance(targets, Mapping):
            targets = Labels.from_state(targets, count)
        elif targets is not None:
            targets = read_values(targets, count)
        weights = read_sample_weight(state["sample_weight"], count)
        return cls(rows, targets, weights, tuple(map(str, state["target_names"])))
