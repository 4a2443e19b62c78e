"""The columns that `nearkin predict` writes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.core.threads import spans
from nearkin.table import Table
from nearkin.table.column import spelled
from nearkin.table.text import quoted

_FAR = "far_from_training"
_PROBABILITIES_AT_ONCE = 1 << 22


class Answers:
    """Answers batch by batch, with a tally of what the user should hear about at the end."""

    def __init__(self, model: Any, coverage: float | None) -> None:
        self.model, self.coverage = model, coverage
        if coverage is not None and not hasattr(model, "assess"):
            raise InputError("--coverage needs a model from nearkin fit or an Auto estimator.")
        self.labels = [
            spelled(label) for label in np.ravel(getattr(model, "classes_", [])).tolist()
        ]
        self.rows = self.far = 0
        self.unseen: Counter[str] = Counter()

    def answers(self, tables: Iterator[Table]) -> Iterator[dict[str, Any]]:
        most = _PROBABILITIES_AT_ONCE // max(1, len(self.labels))
        for table in tables:
            for part in [table] if len(table) <= most else map(table.take, spans(len(table), most)):
                self.rows += len(part)
                yield self._with_id(part, self._columns(part))

    def notes(self) -> Iterator[str]:
        for name, count in self.unseen.items():
            yield f"Column {quoted(name)}: {counted(count, 'cell')} with an unseen category."
        if self.far:
            yield f"Unlike any training row, so less sure: {counted(self.far, 'row')} (see {_FAR})."

    def _columns(self, table: Table) -> dict[str, Any]:
        if not hasattr(self.model, "assess"):
            prediction = self.model.predict(table)
            if prediction.ndim > 1:
                raise InputError("This model predicts several outputs. Use it from Python.")
            return self._basics(
                prediction, self.model.predict_proba(table) if self.labels else None
            )
        answer = self.model.assess(table, coverage=self.coverage)
        self.unseen.update(answer.unseen)
        self.far += int(answer.remote.sum())
        columns = self._basics(answer.prediction, answer.probabilities)
        if answer.interval is not None:
            columns["lower"], columns["upper"] = answer.interval.T
        if answer.sets is not None:
            sets, which = np.unique(answer.sets, axis=0, return_inverse=True)
            names = [" | ".join(self.labels[i] for i in np.flatnonzero(chosen)) for chosen in sets]
            columns["prediction_set"] = np.array(names, dtype=object)[which]
        return columns | {_FAR: answer.remote}

    def _basics(self, prediction: np.ndarray, probabilities: np.ndarray | None) -> dict[str, Any]:
        each = () if probabilities is None else zip(self.labels, probabilities.T, strict=True)
        return {"prediction": prediction} | {f"probability_{label}": p for label, p in each}

    def _with_id(self, table: Table, columns: dict[str, Any]) -> dict[str, Any]:
        name = getattr(self.model, "id_column", None)
        if name is None:
            return columns
        if table.find(name) is None:
            warn(f"There is no column {quoted(name)}, so the predictions carry no identifier.")
            return columns
        return {f"{name}_id" if name in columns else name: table.column(name)} | columns
