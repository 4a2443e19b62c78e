"""An answer in sentences, for someone who does not know the model."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nearkin.core.display import cell, counted, percent, printable
from nearkin.explain.answers import Answer, Cells, SimilarRow, Topic
from nearkin.explain.grid import WIDEST_CELL, Line, header_lines, shown_and_pooled
from nearkin.explain.places import kilometres_away

_NAMED_REASONS = 3
_WORTH_NAMING = 0.1  # of the largest reason


@dataclass(frozen=True, eq=False)
class Wording:
    """Formats one answer's amounts, and writes its sentences.

    For a classifier, every amount is that of the class explained, in percent.
    """

    topic: Topic
    answer: Answer

    def of(self, amount: Any) -> float:
        """A value as it is; of probabilities, the explained class's, in percent."""
        if self.topic.classes is None:
            return float(amount)
        return 100 * float(amount[self.topic.classes.index(self.answer.label)])

    @cached_property
    def decimals(self) -> int:
        """Enough for three digits of the target's spread, or two of a small chance."""
        if self.topic.classes is None:
            return max(0, 2 - math.floor(math.log10(self.topic.spread)))
        largest = max(self.of(self.answer.estimate), self.of(self.topic.overall), 0.01)
        return self._past_threshold(max(1, 1 - math.floor(math.log10(largest))))

    def _past_threshold(self, decimals: int) -> int:
        """More decimals, if with these the chance would seem to cross its threshold."""
        chance, limit = self.of(self.answer.estimate), self.topic.threshold.get(self.answer.label)
        if limit is None:
            return decimals
        limit = round(100 * limit, 9)
        true = (
            own for own in range(decimals, 8) if (round(chance, own) < limit) == (chance < limit)
        )
        return next(true, decimals)

    def number(self, value: float, sign: str = "") -> str:
        if abs(value) >= 1e15 or self.decimals > 8:
            return f"{value:{sign}.4g}"
        value = round(value, self.decimals) + 0.0
        return f"{value:{sign if value else ''},.{max(0, self.decimals)}f}"

    def total(self, value: float) -> str:
        """A value or a probability, as opposed to a change in one."""
        return self.number(value) + ("" if self.topic.classes is None else "%")

    def outcome(self, value: float) -> str:
        """A value that the target may take. A whole one, such as a count, needs no decimals."""
        return f"{value + 0.0:,.0f}" if abs(value) < 1e15 and value % 1 == 0 else self.total(value)

    def adding_up(self, start: float, amounts: list[float]) -> list[str]:
        """The amounts, rounded so that a reader who adds them to `start` gets the total shown."""
        totals = [round(total, self.decimals) for total in accumulate(amounts, initial=start)]
        return [self.number(after - before, "+") for before, after in pairwise(totals)]

    @cached_property
    def columns(self) -> list[str]:
        """The columns that get a line. A place has one, under its latitude's name."""
        longitudes = [longitude for _, longitude in self.topic.places]
        return [name for name in self.topic.columns if name not in longitudes]

    def name(self, column: str) -> str:
        """A column's name as it is shown."""
        places = dict(self.topic.places)
        if column not in places:
            return printable(column, WIDEST_CELL)
        only = len(places) == 1 and "location" not in self.topic.columns
        return "location" if only else printable(f"{column}, {places[column]}", WIDEST_CELL)

    def shown_and_pooled(self, columns: Iterable[str], most: int) -> tuple[list[str], list[str]]:
        """The columns that get a line each, and the rest, which share one."""
        return shown_and_pooled(columns, most)

    def others(self, count: int) -> str:
        """The name of that shared line."""
        return counted(count, "other column")

    def header_lines(self, rows: Sequence[SimilarRow]) -> list[Line]:
        """The lines that say which the rows are."""
        return header_lines(rows, self.topic.id_name, self.answer.id, bool(self.topic.places))

    def rounded(self, mean: float) -> float:
        """A column's mean, without the last digits, which say nothing."""
        return float(round(mean) if abs(mean) >= 100 else f"{mean:.3g}")

    def value(self, cells: Cells, column: str) -> str:
        """A cell of the query, or of a row; a row's place is given by its distance."""
        value, longitude = cells[column], dict(self.topic.places).get(column)
        if longitude is None or value is None:
            return self.spelled(value, column)
        km = kilometres_away((column, longitude), self.answer.values, cells)
        if km is None or cells is self.answer.values:
            return f"{value:.3f}, {cells[longitude]:.3f}"
        return f"{km:,.1f} km away"

    def spelled(self, value: Any, column: str, instead_of: Any = None) -> str:
        """A cell, or a new one, as text. Long numbers get separators, but not years and codes."""
        if isinstance(value, list):  # a vector
            return f"[{', '.join(f'{number:.2g}' for number in value[:2])}, …]"
        number = isinstance(value, int | float) and column not in self.topic.categories
        if number and 1e4 <= abs(value) < 1e15:
            return f"{round(value, 2):,.15g}"
        return cell(value, WIDEST_CELL)

    @cached_property
    def reasons(self) -> dict[str, float]:
        """Each column's reason, the largest first. A query with no neighbour has none to tell."""
        reasons = (self.answer.neighbors and self.answer.reasons) or {}
        amounts = {name: self.of(reasons[name]) for name in self.columns if name in reasons}
        return dict(sorted(amounts.items(), key=lambda pair: -abs(pair[1])))

    @cached_property
    def direction(self) -> int:
        """The sign of the reasons that led to the decision, or else away from the typical."""
        if self._is_decision:
            return 1 if self.answer.label == self.answer.prediction else -1
        return 1 if sum(self.reasons.values()) >= 0 else -1

    @cached_property
    def sides(self) -> tuple[list[str], list[str]]:
        """The main columns that pushed in that direction, and those that pushed against it."""
        largest = max(map(abs, self.reasons.values()), default=0)
        least = max(_WORTH_NAMING * largest, 10.0**-self.decimals / 2)
        toward, against = (
            [name for name, amount in self.reasons.items() if sign * amount >= least]
            for sign in (self.direction, -self.direction)
        )
        return toward[:_NAMED_REASONS], against[: _NAMED_REASONS - 1]

    def in_order_told(self, columns: list[str]) -> list[str]:
        """The reasons for a decision come before those against it."""
        if not self._is_decision:
            return columns
        return sorted(columns, key=lambda name: self.direction * self.reasons[name] < 0)

    @property
    def _is_decision(self) -> bool:
        return bool(self.topic.threshold)

    @property
    def noun(self) -> str:
        return "row"

    @property
    def nouns(self) -> str:
        return "rows"

    @property
    def title(self) -> str:
        return f"{self.query}: {self.target}"

    @property
    def notes(self) -> Sequence[str]:
        return self.answer.notes

    @property
    def target(self) -> str:
        return printable(self.topic.target_name, 40)

    def class_name(self, label: Any) -> str:
        return cell(label, 40)

    def chance_of(self, label: Any) -> str:
        return f"chance of {cell(label, 18)}"

    @property
    def query(self) -> str:
        """For example 'Row 3 (loan A17)'."""
        row, name = self.answer.row, self.answer.id
        return f"Row {row}" + (
            "" if name is None else f" ({printable(self.topic.id_name, 40)} {cell(name, 40)})"
        )

    def figures(self) -> list[tuple[str, str]]:
        """The headline numbers of a page, each with its caption."""
        answer, overall = self.answer, self.topic.overall
        if self.topic.classes is None:
            figures = [(self.total(answer.prediction), f"predicted {self.target}")]
            if self.likely:
                figures.append((self.likely, f"likely range ({self._coverage})"))
            return [*figures, (self.total(self.of(overall)), "average of all rows")]
        if answer.label is None:
            return [(cell(answer.prediction, 40), f"predicted {self.target}")]
        amounts = {
            f"chance that {self.target} is {cell(answer.label, 40)}": answer.estimate,
            "among similar rows": answer.estimate - answer.correction,
            "among all rows": overall,
        }
        figures = [(self.total(self.of(amount)), caption) for caption, amount in amounts.items()]
        if not self.topic.threshold:
            return figures
        decision = cell(answer.prediction, 40), f"predicted {self.target}"
        return [decision, figures[0], *self._threshold_figures(), figures[-1]]

    def _threshold_figures(self) -> list[tuple[str, str]]:
        limit = self.topic.threshold.get(self.answer.label)
        return [] if limit is None else [(f"{100 * limit:g}%", "threshold")]

    @property
    def _coverage(self) -> str:
        return f"{100 * (self.topic.coverage or 0):g}%"

    def lead(self) -> list[str]:
        """What is predicted, how sure that is, and why."""
        first = [self._prediction(), *([self._against_threshold()] if self.topic.threshold else [])]
        if not self.reasons:
            return [*first, self._vote(), *self._counterfactual()]
        second = self._range() if self.topic.classes is None else self._rates()
        return [*first, second, *self._past(), *self._main_reasons(), *self._counterfactual()]

    def _past(self) -> Iterator[str]:
        """A later row's own past, and the forecast that it starts from."""
        answer = self.answer
        if answer.past:
            spell = (lambda value: cell(value, 40)) if self.topic.classes else self.total
            values = (f"{spell(own.value)} for {own.label} ({own.time})" for own in answer.past)
            yield printable(f"{self.target} was {', and '.join(values)}.", 400)
        if answer.start is not None:
            yield (
                f"That past alone, smoothed, gives {self.total(answer.start)}. Rows that were in a "
                f"like state add {self._change_from_start or 'nothing'}."
            )

    @property
    def _change_from_start(self) -> str:
        """What the analogues add to a later row's start, with its sign. Empty if nothing."""
        start = self.answer.start
        change = (
            "0" if start is None else self.adding_up(start, [self.answer.prediction - start])[0]
        )
        return change if change[0] in "+-" else ""

    def _prediction(self) -> str:
        classes, answer = self.topic.classes, self.answer
        start = f"{self.query}: {self.target} is predicted to be"
        if classes is None:
            return f"{start} {self.total(answer.prediction)}."
        if self.topic.threshold or (not answer.neighbors and answer.label is None):
            return f"{start} {cell(answer.prediction, 40)}."
        estimate = np.asarray(answer.estimate)
        first, *others = (
            f"{cell(classes[place], 40)} ({percent(estimate[place])})"
            for place in np.argsort(-estimate, kind="stable")[:3]
            if estimate[place] >= min(0.01, estimate.max())
        )
        if answer.label not in (None, answer.prediction):
            chance = f"{self.target} is {cell(answer.label, 40)} is {self.total(self.of(estimate))}"
            return f"{self.query}: the chance that {chance}. The likeliest outcome is {first}."
        return f"{start} {first}" + (f", ahead of {_joined(others)}." if others else ".")

    def _against_threshold(self) -> str:
        """How the chance stands to the prediction's own threshold, or else to the first."""
        answer, thresholds = self.answer, self.topic.threshold
        label = answer.prediction if answer.prediction in thresholds else next(iter(thresholds))
        chance = self._chance(answer.estimate, label)
        limit = round(100 * thresholds[label], 9)
        side = "above" if round(chance, self.decimals) > limit else "at"
        side = "below" if round(chance, 9) < limit else side
        return (
            f"The {self.chance_of(label)} is {self.total(chance)}, which is {side} the threshold "
            f"of {limit:g}%."
        )

    def _chance(self, estimate: Any, label: Any) -> float:
        return 100 * float(estimate[(self.topic.classes or []).index(label)])

    def _counterfactual(self) -> Iterator[str]:
        """What would have to change, if that was asked."""
        if (found := self.answer.counterfactual) is None:
            return
        wanted, values = self.class_name(found.to), self.answer.values
        if found.changes is None:
            yield f"No change was found, among those allowed, that would make it {wanted}."
        elif not found.changes:
            yield f"Nothing has to change to make it {wanted}."
        else:
            changes = [
                f"{self.name(name)} were {self.spelled(new, name, values[name])} instead of "
                f"{self._spoken(name)}"
                for name, new in found.changes.items()
            ]
            yield f"It would be {wanted} if {_joined(changes)}."

    def _vote(self) -> str:
        """How much of the vote the listed rows cast."""
        answer = self.answer
        if not answer.neighbors:
            return "No training row is near enough to vote, so this is the model's fallback."
        listed = f"The {counted(len(answer.neighbors), 'row')} listed"
        if not answer.remainder_rows:
            return f"{listed} cast the whole vote."
        share, rest = 1 - answer.remainder_share, counted(answer.remainder_rows, "more row")
        if self.topic.classes is not None or not 0 < share < 1:
            return f"{listed} cast {percent(share)} of the vote, and {rest} the rest."
        own = self.of(sum(kin.contribution for kin in answer.neighbors)) / share
        others = self.of(answer.remainder) / answer.remainder_share
        return (
            f"{listed} cast {percent(share)} of the vote, for {self.total(own)} on average, and "
            f"{rest} the rest, for {self.total(others)}."
        )

    @cached_property
    def likely(self) -> str:
        """The interval, such as '0 to 3'. Empty if it lacks an end."""
        low, high = self.answer.interval or (-math.inf, math.inf)
        if math.isinf(high - low):
            return ""
        spell = self.outcome if low % 1 == high % 1 == 0 else self.total
        return spell(low) if low == high else f"{spell(low)} to {spell(high)}"

    def _range(self) -> str:
        if not (likely := self.likely):
            return f"There are too few training rows to give a range that is {self._coverage} sure."
        # An end that many rows share, such as 0, makes a range hold more often than it must.
        ends, outcomes = self.answer.interval or (), self.answer.outcome_sample or []
        at_least = "at least " * any(outcomes.count(end) > 1 for end in ends)
        return (
            f"The likely range is {likely}. Such ranges hold the actual {self.target} "
            f"{at_least}{self._coverage} of the time."
        )

    def _rates(self) -> str:
        """How common the class is among similar rows and overall, as natural frequencies."""
        answer = self.answer
        vote, overall = self.of(answer.estimate - answer.correction), self.of(self.topic.overall)
        base = 100 if overall >= 2 else 1000 if overall >= 0.2 else 10_000

        def rate(percentage: float) -> str:
            exact = percentage * base / 100
            if 1e-6 < exact <= 0.5:
                return f"under 1 in {base:,}"
            if 1e-6 < base - exact <= 0.5:
                return f"over {base - 1:,} in {base:,}"
            return f"{exact:,.0f} in {base:,}"

        text = (
            f"{self.target} was {cell(answer.label, 40)} for {rate(vote)} similar rows, against "
            f"{rate(overall)} overall."
        )
        if abs(self.of(answer.correction)) * base < 100:
            return text
        final = rate(self.of(answer.estimate))
        return f"{text} Allowing for how this row differs from them makes it {final}."

    def _main_reasons(self) -> Iterator[str]:
        if not self.reasons:
            return
        toward, against = map(self._listed_cells, self.sides)
        if self._is_decision:
            plural = "s are" if len(self.sides[0]) > 1 else " is"
            usual = f"No one detail stands out, and a typical {self.noun} is much the same."
            yield f"The main reason{plural} {toward}." if toward else usual
            yield from [f"Pushing the other way: {against}."] if against else []
            return
        subject = "prediction" if self.topic.classes is None else "chance"
        baseline = self.total(self.of(self.answer.baseline))
        start = f"From {baseline} for a typical {self.noun}, the {subject}"
        verbs = zip(("raised", "lowered")[:: self.direction], (toward, against), strict=True)
        sides = [f"{verb} most by {cells}" for verb, cells in verbs if cells]
        yield f"{start} is {', and '.join(sides)}." if sides else f"{start} hardly moves."

    def _listed_cells(self, columns: list[str]) -> str:
        return _joined([f"{self.name(name)} ({self._spoken(name)})" for name in columns])

    def _spoken(self, column: str) -> str:
        gap = self.answer.values[column] is None
        return "not given" if gap else self.value(self.answer.values, column)

    def more(self, count: int) -> str:
        return counted(count, f"more {self.noun}", f"more {self.nouns}")

    def remainder(self) -> str:
        """The sentence on how the comparables' adjusted mean differs from the prediction."""
        mean, prediction = self.of(self.answer.adjusted_mean), self.of(self.answer.estimate)
        (difference,) = self.adding_up(mean, [prediction - mean])
        start = f"The weighted mean of the adjusted values is {self.total(mean)}"
        if difference[0] not in "+-":
            return f"{start}, which is the prediction."
        change = f"{difference[1:]} {'higher' if difference[0] == '+' else 'lower'}"
        others = self.answer.remainder_rows
        remedy = f"also draws on {self.more(others)}" if others else "allows for that"
        if self.answer.start is not None:
            verb = "leans on" if self._change_from_start else "keeps to"
            remedy = f"{verb} this {self.noun}'s own past"
        return (
            f"{start}. Each of them has some luck in it, so the prediction {remedy}, and at "
            f"{self.total(prediction)} is {change}."
        )


def _joined(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)
