"""A table's layout: which coordinates say when a row is, and whose it is. Each may be several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearkin.core.codec import Floats, Integers, require
from nearkin.table import Coordinate
from nearkin.table.names import words_of
from nearkin.validation.duplicates import fingerprints

_HOUR, _DAY, _YEAR = 3600, 86_400, 31_557_600
_MONTHS = {"year": 12, "yr": 12, "quarter": 3, "qtr": 3, "month": 1, "mo": 1}
_SECONDS = {"week": 7 * _DAY, "day": _DAY, "hour": _HOUR, "hr": _HOUR, "minute": 60, "min": 60}
_NAMED = {"hour": _HOUR, "day": _DAY, "week": 7 * _DAY}
_NAMED |= {"month": _YEAR // 12, "quarter": _YEAR // 4, "year": _YEAR}
_LONGEST = 10**9  # months, so that no date overflows


@dataclass(frozen=True, eq=False)
class Layout:
    """The coordinates of the time, from the coarsest to the finest, and those of the subject."""

    time: Annotated[np.ndarray, Integers("parts")]
    # What one more of each adds to the time: so many calendar months, and so many plain units
    months: Annotated[np.ndarray, Floats("parts", least=0)]
    units: Annotated[np.ndarray, Floats("parts", least=0)]
    first_month: float  # what the parts that count months add up to in January of the year 0
    is_dated: bool  # whether the plain units are seconds
    subject: Annotated[np.ndarray, Integers(None)]

    @classmethod
    def of(
        cls,
        coordinates: Sequence[Coordinate],
        rows: np.ndarray,
        time_names: Sequence[str],
        subject_names: Sequence[str],
    ) -> Self:
        """Parts of a date are known by their names. Others count like the digits of a number."""
        names = [coordinate.name for coordinate in coordinates]
        time = np.array([names.index(name) for name in time_names], np.int64)
        subject = np.array([names.index(name) for name in subject_names if name in names], np.int64)
        is_date = np.array([coordinates[place].role == "date" for place in time], bool)
        months, units = (
            np.array([_size(x, own) for x in time_names]) for own in (_MONTHS, _SECONDS)
        )
        months, units = months * ~is_date, np.where(is_date, 1.0, units)
        is_named = len(time) > 1 and np.all(months + units > 0)
        if is_named and (12 in months or is_date.any()) and not (is_date.any() and months.any()):
            # Months and quarters are mostly counted from 1, but an ordered column's codes from 0.
            from_one = (months < 12) & (np.nanmin(rows[:, time], axis=0) > 0)
            return cls(time, months, units, float((months * from_one).sum()), True, subject)
        digits = np.nanmax(rows[:, time], axis=0) - np.nanmin(rows[:, time], axis=0) + 1
        units = np.append(digits[:0:-1].cumprod()[::-1], 1.0)[: len(time)]
        return cls(time, 0 * units, units, 0.0, len(time) == 1 and bool(is_date[0]), subject)

    def times(self, rows: np.ndarray) -> np.ndarray:
        """Each row's time as one number, which is NaN if any part is a gap."""
        if len(self.time) == 1:
            return rows[:, self.time[0]]
        parts = rows[:, self.time]
        times = (parts * self.units).sum(axis=1)
        if self.months.any():
            months = np.nan_to_num((parts * self.months).sum(axis=1) - self.first_month - 12 * 1970)
            dates = months.clip(-_LONGEST, _LONGEST).astype(np.int64).astype("M8[M]")
            times += dates.astype("M8[s]").astype(np.float64)
        return times

    def subjects(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row's subject, which is NaN if any part is a gap."""
        if len(self.subject) == 1:
            return rows[:, self.subject[0]]
        parts = np.ascontiguousarray(rows[:, self.subject])
        return (fingerprints(parts) >> np.uint64(12)).astype(np.float64) + 0 * parts.sum(axis=1)

    def seasons(self, step: float) -> set[int]:
        """The seasons that the calendar suggests, in periods of that length."""
        if not self.is_dated:  # a fraction of a year, or the last digit of the time
            lengths = np.append(1.0, self.units[-2:-1]) / step
        else:  # below a week, a year is 52 weeks, so that the weekday is the same
            lengths = np.array([_DAY, 7 * _DAY, _YEAR if step > 8 * _DAY else 364 * _DAY]) / step
        return {
            round(x) for x in lengths.tolist() if 1.5 < x < 1e7 and abs(x / round(x) - 1) < 0.02
        }

    def unit(self, length: float) -> str | None:
        """The calendar's word for a length of time, such as 'week', if it has one."""
        names = (name for name, size in _NAMED.items() if abs(length / size - 1) < 0.02)
        return next(names, None) if self.is_dated else None

    def phrase(self, step: float, season: int) -> str:
        """A period one season earlier in words, such as 'the same week last year'."""
        unit, cycle = self.unit(step), self.unit(step * season)
        if cycle is None:
            return f"{season:,} {unit or 'period'}s earlier"
        when = "the day before" if cycle == "day" else f"last {cycle}"
        return f"the same {unit or 'time'} {when}"

    def check_reads(self, width: int) -> None:
        """Refuse a layout that is not of encoded rows of this width."""
        require(np.all(np.append(self.time, self.subject) < width))


def _size(name: str, sizes: dict[str, int]) -> float:
    """The size of the unit that a name such as `order_month` has among these, or 0."""
    units = [word for word in words_of(name) if word in _MONTHS or word in _SECONDS]
    return float(sizes.get(units[0], 0)) if units else 0.0


NO_LAYOUT = Layout.of([], np.zeros((1, 0)), [], [])
