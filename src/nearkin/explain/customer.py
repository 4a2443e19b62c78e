"""An answer in a customer's words: labels, units and round numbers, and no name from the table."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.core.display import cell, counted, printable
from nearkin.core.errors import InputError
from nearkin.explain.answers import SimilarRow
from nearkin.explain.grid import Line, line, shown_and_pooled
from nearkin.explain.page_settings import ColumnLabel, PageSettings, with_unit
from nearkin.explain.wording import Wording
from nearkin.table.names import match_names
from nearkin.table.text import listed
from nearkin.vote.decision import class_position

_LONGEST_LABEL = 80
_DIGITS = 3  # significant


@dataclass(frozen=True, eq=False)
class CustomerWording(Wording):
    """A `Wording` under some page settings. A column that has no label is one of the "others"."""

    settings: PageSettings

    def check(self) -> None:
        """Refuse a page that would have to keep a main reason or a change from its reader."""
        changes = (self.answer.counterfactual and self.answer.counterfactual.changes) or {}
        if needed := [x for x in [*self.sides[0], *changes] if x not in self._labels]:
            raise InputError(
                f"The page must name {listed([*dict.fromkeys(needed)])}, so the settings need a "
                "label for each, under [columns]."
            )

    # Names

    @property
    def noun(self) -> str:
        return printable(self.settings.noun, 40)

    @property
    def nouns(self) -> str:
        return printable(self.settings.plural or f"{self.settings.noun}s", 40)

    @property
    def title(self) -> str:
        return printable(self.settings.title or f"About this {self.noun}", 200)

    @property
    def target(self) -> str:
        own = self._labels.get(self.topic.target_name)
        unnamed = "value" if self.topic.classes is None else "outcome"
        return printable(own.label if own else unnamed, _LONGEST_LABEL)

    def name(self, column: str) -> str:
        return printable(self._labels[column].label, _LONGEST_LABEL)

    def class_name(self, label: Any) -> str:
        return cell(self._class_labels.get(label, label), _LONGEST_LABEL)

    def chance_of(self, label: Any) -> str:
        is_given = self.settings.chance and label == self.answer.label
        unnamed = f"chance of “{self.class_name(label)}”"
        return printable(self.settings.chance, _LONGEST_LABEL) if is_given else unnamed

    def shown_and_pooled(self, columns: Iterable[str], most: int) -> tuple[list[str], list[str]]:
        columns = list(columns)
        shown, _ = shown_and_pooled((x for x in columns if x in self._labels), most)
        return shown, [name for name in columns if name not in shown]

    def others(self, count: int) -> str:
        return counted(count, "other detail")

    def header_lines(self, rows: Sequence[SimilarRow]) -> list[Line]:
        titles = (f"{self.noun} {number}" for number in range(1, len(rows) + 1))
        return [line("", titles, f"this {self.noun}")]

    @cached_property
    def _labels(self) -> dict[str, ColumnLabel]:
        """By the model's own names. A place has a label of its own until it is given another."""
        names, given = [*self.topic.columns, self.topic.target_name], self.settings.columns
        places = match_names([*given], names)
        found = {
            names[at]: own for at, own in zip(places, given.values(), strict=True) if at is not None
        }
        return {latitude: ColumnLabel("Location") for latitude, _ in self.topic.places} | found

    @cached_property
    def _class_labels(self) -> dict[Any, str]:
        labels = self.topic.classes or []
        classes, given = np.array(labels, object), self.settings.classes if labels else {}
        return {labels[class_position(key, classes)]: text for key, text in given.items()}

    # Numbers

    @cached_property
    def decimals(self) -> int:
        """Whole percentages, or three digits of a value, unless its range is narrower."""
        if self.topic.classes is not None:
            return self._past_threshold(
                0 if self.of(self.answer.estimate) >= 2 else super().decimals
            )
        low, high = self.answer.interval or (0, math.inf)
        size = min(max(abs(self.answer.prediction), self.topic.spread / 10), 100 * (high - low))
        return _DIGITS - 1 - math.floor(math.log10(size or self.topic.spread))

    def number(self, value: float, sign: str = "") -> str:
        own = self._labels.get(self.topic.target_name)
        unit = self.settings.unit or (own.unit if own else "")
        return with_unit(super().number(value, sign), "" if self.topic.classes else unit)

    def outcome(self, value: float) -> str:
        is_count = self.decimals > 0 and value % 1 == 0 and not self.settings.unit
        return super().outcome(value) if is_count else self.total(value)

    def rounded(self, mean: float) -> float:
        return float(f"{mean:.{_DIGITS}g}") if abs(mean) >= 10_000 else super().rounded(mean)

    def spelled(self, value: Any, column: str, instead_of: Any = None) -> str:
        """A fraction keeps three digits. A new value is rounded away from the old, to be enough."""
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not is_number or column in self.topic.categories or abs(value) >= 1e15:
            return super().spelled(value, column)
        unit, scale = self._labels[column].unit, self._labels[column].scale
        exact, rounding = (
            Decimal(f"{value * scale:.7g}" if value % 1 else value * scale),
            ROUND_HALF_EVEN,
        )
        if instead_of is not None:
            rounding = ROUND_CEILING if value > instead_of else ROUND_FLOOR
        last = Decimal(1).scaleb(min(0, exact.adjusted() + 1 - _DIGITS))
        separator = "," * bool(unit or abs(exact) >= 10_000)  # a year has none
        return with_unit(f"{exact.quantize(last, rounding).normalize() + 0:{separator}f}", unit)

    # Sentences

    @property
    def notes(self) -> Sequence[str]:
        """The model's own warnings name columns and rows, so one sentence stands for them."""
        is_unusual = len(self.answer.notes) > (self.answer.training_row is not None)
        unusual = f"This {self.noun} has unusual or missing details, so the answer is less sure."
        return [unusual] * is_unusual

    def figures(self) -> list[tuple[str, str]]:
        answer = self.answer
        if self.topic.classes is None:
            figures = [(self.total(answer.prediction), f"estimated {self.target}")]
            return figures + [(self.likely, "likely range")] * bool(self.likely)
        figures = [(self.class_name(answer.prediction), self.target)]
        if answer.label is not None:
            figures.append((self.total(self.of(answer.estimate)), self.chance_of(answer.label)))
        return figures + self._threshold_figures()

    def lead(self) -> list[str]:
        answer, subject = self.answer, f"{self.target} for this {self.noun}"
        if self.topic.classes is None:
            sentences = [f"The estimated {subject} is {self.total(answer.prediction)}."]
            sentences += [self._range()] * bool(self.likely)
        else:
            sentences = [f"The {subject}: {self.class_name(answer.prediction)}."]
            sentences += [self._against_threshold()] if self.topic.threshold else []
        return [*sentences, *self._past(), *self._main_reasons(), *self._counterfactual()]

    def _past(self) -> Iterator[str]:
        if past := self.answer.past:
            spell = self.class_name if self.topic.classes else self.total
            values = " and ".join(f"{spell(own.value)} ({own.time})" for own in past)
            yield printable(f"Earlier, the {self.target} was {values}.", 400)

    def _listed_cells(self, columns: list[str]) -> str:
        return super()._listed_cells([name for name in columns if name in self._labels])

    @property
    def _is_decision(self) -> bool:
        return self.topic.classes is not None
