"""The work of `nearkin predict`: the columns that it writes, and its notes about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.explain.protocols import AutoPredictor, Classifier, Predictor
from nearkin.insight.evaluation.probabilities import row_blocks
from nearkin.insight.evaluation.result import Drift
from nearkin.io.source import FileSource
from nearkin.table import Table
from nearkin.table.table import spelled
from nearkin.table.text import quoted
from nearkin.vote.decision import DecisionRule

_DIGITS = 6  # significant, of a probability or an effect


def parsed_quantiles(text: str) -> list[float]:
    """The levels that `--quantiles` lists, each once."""
    try:
        levels = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        levels = []
    if not levels or not all(0 < level < 1 for level in levels):
        raise InputError(
            f"--quantiles takes shares between 0 and 1, such as 0.1,0.9, not {quoted(text)}."
        )
    return list(dict.fromkeys(levels))


@dataclass(frozen=True)
class Extras:
    """The options of `predict` that only an Auto estimator can serve."""

    coverage: float | None = None
    quantiles: list[float] | None = None
    reasons: int | None = None
    training: bool = False


class Answers:
    """The output of `predict`, made batch by batch, with a tally for the notes at the end."""

    def __init__(
        self, model: Predictor, extras: Extras, threshold: dict[str, float] | None
    ) -> None:
        self.auto = model if isinstance(model, AutoPredictor) else None
        if self.auto is None and (asked := [k for k, v in vars(extras).items() if v]):
            raise InputError(f"--{asked[0]} needs a model from nearkin fit or an Auto estimator.")
        self.model, self.extras, self.stored = model, extras, model.stored_rows()
        classes = self.stored.classes
        self.labels = [] if classes is None else [spelled(label) for label in classes.tolist()]
        self.given_rule = DecisionRule.of(threshold, classes)
        self.rule = self.given_rule if threshold else self.stored.rule
        self.drift = Drift()
        self.rows = self.training_rows = 0

    def columns(self, tables: Iterable[Table]) -> Iterator[dict[str, Any]]:
        for table in tables:
            blocks = row_blocks(np.arange(len(table)), len(self.labels))
            for part in map(table.take, blocks) if len(blocks) > 1 else [table]:
                self.rows += len(part)
                if self.auto is not None:
                    answers = self._auto_columns(self.auto, part)
                else:
                    answers = self._plain_columns(part)
                yield self._with_id(part, answers)
            if isinstance(table.source, FileSource) and (totals := table.source.totals):
                yield self._with_id(totals, {name: [None] for name in answers})

    def notes(self) -> Iterator[str]:
        yield from self.drift.notes()
        if self.extras.reasons and self.labels:
            label = self._explained_class()
            name = "each row's likeliest class" if label is None else quoted(label)
            yield f"Each effect is what that column adds to the probability of {name}."
            if self.rule.thresholds:
                yield "The reasons are the columns that pushed towards each row's prediction."
        if self.training_rows:
            found = f"{self.training_rows:,} of {counted(self.rows, 'row')}"
            yield f"Training rows, or equal to one: {found}. " + (
                "Each was answered without itself."
                if self.extras.training
                else "Each votes on its own answer; --training answers it without itself."
            )

    def _plain_columns(self, table: Table) -> dict[str, Any]:
        prediction = self.model.predict(table)
        if prediction.ndim > 1:
            raise InputError("This model predicts several outputs. Use it from Python.")
        probabilities = (
            self.model.predict_proba(table) if isinstance(self.model, Classifier) else None
        )
        return self._basics(prediction, probabilities)

    def _auto_columns(self, model: AutoPredictor, table: Table) -> dict[str, Any]:
        coverage, levels = self.extras.coverage, self.extras.quantiles
        answer = model.assess(table, coverage, quantiles=levels, training=self.extras.training)
        self.drift.add(answer)
        self.training_rows += int((answer.training_row >= 0).sum())
        columns = self._basics(answer.prediction, answer.probabilities)
        if answer.interval is not None:
            columns["lower"], columns["upper"] = answer.interval.T
        if levels and answer.quantiles is not None:
            columns |= {
                f"quantile_{x}": own for x, own in zip(levels, answer.quantiles.T, strict=True)
            }
        if answer.sets is not None:
            predicted = columns["prediction"][:, None] == self.stored.classes  # by a threshold too
            columns["prediction_set"] = self._spelled_sets(
                model.target_.as_runs(answer.sets | predicted)
            )
        columns["far_from_training"] = answer.remote
        if self.extras.training:
            columns["in_training"] = answer.training_row >= 0
        if self.extras.reasons:
            columns |= self._reasons(model, table, columns["prediction"])
        return columns

    def _reasons(self, model: AutoPredictor, table: Table, predicted: np.ndarray) -> dict[str, Any]:
        """Each row's strongest columns, and what they add to its value or probability.

        Under a threshold only those count that pushed towards the decision, so there may be fewer.
        """
        label = self._explained_class()
        frame = model.reasons(table, label=label, training=self.extras.training)
        names, effects = frame.columns.to_numpy(object), frame.to_numpy()
        strengths = np.abs(effects)
        if self.rule.thresholds:
            strengths = effects * np.where(predicted == label, 1, -1)[:, None]
        order = np.argsort(-strengths, axis=1, kind="stable")[:, : self.extras.reasons]
        columns, rows = dict[str, Any](), np.arange(len(order))
        for rank, chosen in enumerate(order.T, 1):
            counts = (strengths[rows, chosen] > 0) | (not self.rule.thresholds)
            columns[f"reason_{rank}"] = np.where(counts, names[chosen], np.array(None))
            amounts = _significant(effects[rows, chosen])
            columns[f"effect_{rank}"] = np.where(counts, amounts, np.nan)
        return columns

    def _explained_class(self) -> Any:
        """That of the first threshold, or the rarer of two. None is each row's likeliest."""
        labels = self.stored.labels or []
        place = self.rule.first if self.rule.thresholds else self.stored.rarer
        return None if place is None else labels[place]

    def _basics(self, prediction: np.ndarray, probabilities: np.ndarray | None) -> dict[str, Any]:
        if probabilities is None:
            return {"prediction": prediction}
        written = _significant(probabilities)
        if self.given_rule.thresholds:
            prediction = np.asarray(self.stored.classes)[self.given_rule.decide(written)]
        each = zip(self.labels, written.T, strict=True)
        return {"prediction": prediction} | {f"probability_{label}": p for label, p in each}

    def _spelled_sets(self, sets: np.ndarray) -> np.ndarray:
        distinct, which = np.unique(sets, axis=0, return_inverse=True)
        names = [" | ".join(self.labels[i] for i in np.flatnonzero(chosen)) for chosen in distinct]
        return np.array(names, dtype=object)[which]

    def _with_id(self, table: Table, columns: dict[str, Any]) -> dict[str, Any]:
        if (name := self.stored.id_name) is None or self.auto is None:
            return columns
        if (ids := self.auto.schema_.find(table, name)) is None:
            warn(f"There is no column {quoted(name)}, so the predictions carry no identifier.")
            return columns
        return {f"{ids.name}_id" if ids.name in columns else ids.name: ids} | columns


def _significant(values: np.ndarray) -> np.ndarray:
    """The values, rounded to a fixed number of significant digits."""
    scales = 10 ** (_DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-300))))
    rounded = np.rint(values * scales) / scales
    inexact = ((scales < 1) | (scales > 1e22)) & (values != 0)  # no float holds such a power of ten
    rounded[inexact] = [float(f"{value:.{_DIGITS}g}") for value in values[inexact]]
    return rounded
