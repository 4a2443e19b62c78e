"""The rows that an estimator remembers, with their targets and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.estimators.targets import Labels, read_sample_weight, read_values


@dataclass(frozen=True)
class Training:
    """Encoded rows, those of weight zero included."""

    rows: Any
    targets: Any = None  # Labels, an array of values, or None
    sample_weight: np.ndarray | None = None
    target_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def following(self, earlier: "Training") -> "Training":
        """This batch, fit to be joined after `earlier`: with its classes and its outputs."""
        old = earlier.targets
        if isinstance(self.targets, Labels):
            return replace(self, targets=self.targets.including(old.classes))
        if self.targets is not None and self.targets.shape[1:] != old.shape[1:]:
            raise InputError(
                f"y has shape {self.targets.shape}, but for the earlier rows it had {old.shape}."
            )
        return self

    @classmethod
    def joined(cls, batches: Sequence["Training"]) -> "Training":
        """The batches one after the other."""
        rows = [batch.rows for batch in batches]
        stacked = sparse.vstack(rows, "csr") if sparse.issparse(rows[0]) else np.concatenate(rows)
        targets = [batch.targets for batch in batches]
        join = Labels.joined if isinstance(targets[0], Labels) else np.concatenate
        weights = None
        if any(batch.sample_weight is not None for batch in batches):
            parts = [
                np.ones(len(b)) if b.sample_weight is None else b.sample_weight for b in batches
            ]
            weights = np.concatenate(parts)
        joined = None if targets[0] is None else join(targets)
        return cls(stacked, joined, weights, batches[0].target_names)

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
        if rows.ndim != 2 or rows.shape[1] != width or 0 in rows.shape:
            raise InputError(f"The training rows do not have {width} columns.")
        count = rows.shape[0]
        if isinstance(targets, Mapping):
            targets = Labels.from_state(targets, count)
        elif targets is not None:
            targets = read_values(targets, count)
        weights = read_sample_weight(state["sample_weight"], count)
        return cls(rows, targets, weights, tuple(map(str, state["target_names"])))
