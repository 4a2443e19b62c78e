"""Find the columns that make rows depend on each other: the time, and the subject.

A random fold flatters a model if the rows to come are later, or are of new subjects. Both columns
are found from names and values alone, never from the order of the rows.

A *subject*, such as a patient or a store, has several rows. It differs from a category, such as a
neighbourhood, in that new ones keep coming. One table cannot show that, so a subject needs a name
that says so, or rows that are laid out as repeated measures.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations

import numpy as np

from nearkin.table.names import is_named_like_a_key, is_named_like_time, words_of

# The time column.
# Words that may stand beside a word for time. With any other, as in lead_time or year_built, a
# number describes the row and does not date it.
_PLAIN_WORDS = frozenset(
    words_of(
        "index idx id no num number stamp unix utc of at calendar fiscal sale sales sold order "
        "event transaction record recorded observed observation obs survey created report"
    )
)
_FACT_WORDS = frozenset(  # of dates that describe a row, and do not say when it was recorded
    words_of("birth birthday birthdate dob born built founded expiry expiration expires maturity")
)
_CYCLES = {"sec": 60, "minute": 60, "hour": 24, "day": 31}  # up to these, a number starts again
_PARTS = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24}  # and their largest values
_FEWEST_TIMES, _FEWEST_STEPS = 3, 20  # distinct dates or years; other numbers
_MANY_TICKS = 1000  # distinct values, from which a column named `time` need not rise evenly
_THIN_YEAR = 0.2  # a year is thin below this share of the rows of the fullest year
_MOST_GAPS = 0.1
_EARLIEST_MEDIAN = 0.3  # of the range; durations crowd at the low end, and moments do not

# The subject column.
_SUBJECT_WORDS = frozenset(
    words_of(
        "subject subj patient participant person individual respondent user customer client "
        "member account employee worker student pupil child teacher player driver author speaker "
        "donor household family store shop branch firm company merchant seller vendor supplier "
        "school hospital clinic site machine device sensor engine vehicle animal nr"
    )
)
_KEY_WORDS = frozenset(words_of("id no nr num number code key name"))
_FIXED_SET_WORDS = frozenset(
    words_of(
        "neighbourhood neighborhood district borough city town county state province region "
        "country area zone zip zipcode postcode postal type category class status kind level "
        "group"
    )
)
_OCCASION_WORDS = frozenset(
    words_of(
        "date time year yr quarter month week weeks day days period age visit wave occasion trial"
        " session cycle"
    )
)
_TIMED = _OCCASION_WORDS - {"age", "trial", "session"}  # those need not come in one order for all
_MOST_KEYS, _KEYS_TRIED = 3, 10  # columns that together name a series; that are tried for that
_UNIQUE = 0.98  # of the rows of a panel are the only one of their subject and time
_FEWEST_SUBJECTS = 8
_LARGEST_SHARE = 0.2  # the most that one subject may have of the rows
_LEAST_REPEATING = 0.2  # the share of the rows whose subject has another row
_LEAST_FILL = 0.3  # the share of all pairs of a subject and an occasion that must occur
_FEWEST_TRAITS, _LEAST_TRAIT_SHARE = 2, 0.25  # of the other columns, constant within a subject
_SMOOTH = 0.5  # above this autocorrelation of its values' mean targets, a number is not a code


def names_a_moment(name: str) -> bool:
    """Whether a number is named like `year`, `step` or `order_timestamp`, and not `days`."""
    words = [word for word in words_of(name) if word not in _PLAIN_WORDS]
    return bool(words) and all(is_named_like_time(w) and not w.endswith("s") for w in words)


def names_a_year(name: str) -> bool:
    return not {"year", "yr"}.isdisjoint(words_of(name))


def find_time(dates: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]) -> str | None:
    """The column that orders the rows: the date with the fewest gaps, or else a count of time.

    `numbers` are the numeric columns whose names pass `names_a_moment`.
    """
    dates = {
        name: values
        for name, values in dates.items()
        if _FACT_WORDS.isdisjoint(words_of(name)) and _count_times(values) >= _FEWEST_TIMES
    }
    years = {name: values for name, values in numbers.items() if _holds_years(name, values)}
    steps = {name: values for name, values in numbers.items() if _counts_time(name, values)}
    if years:  # beside a year, a week or a day starts again
        steps = {name: values for name, values in steps.items() if np.nanmax(values) > 366}
    found = dates or steps | {name: values for name, values in years.items() if _is_steady(values)}
    return min(
        found, key=lambda n: (np.isnan(found[n]).sum(), -_count_times(found[n]), n), default=None
    )


def finer_times(
    name: str, values: np.ndarray, is_date: bool, numbers: Mapping[str, np.ndarray]
) -> list[str]:
    """The `numbers` that divide the time further: a year into months and days, a day into hours."""

    def first(*units: str) -> list[str]:
        found = (
            other
            for unit in units
            for other, own in sorted(numbers.items())
            if [word for word in words_of(other) if word not in _PLAIN_WORDS] == [unit]
            and _count_times(own) > 1
            and np.nanmin(own) >= 0
            and np.nanmax(own) <= _PARTS[unit]
        )
        return list(found)[:1]

    if is_date:
        return first("hour") if not np.any(values % 86_400 > 0) else []
    if not _holds_years(name, values) or np.any(values % 1 > 0):
        return []
    if (months := first("month")) and (days := first("day")) and _count_times(numbers[days[0]]) > 7:
        return months + days + first("hour")
    return months or first("week", "quarter")


def find_occasion(numbers: Mapping[str, np.ndarray], subjects: np.ndarray) -> tuple[str, ...]:
    """A number such as `week` or `visit`, at each value of which a subject has at most one row."""
    levels = {
        name: Levels(values)
        for name, values in numbers.items()
        if _count_times(values) >= _FEWEST_TIMES and set(words_of(name)) - _PLAIN_WORDS <= _TIMED
        if not _TIMED.isdisjoint(words_of(name))
    }
    own = Levels(subjects.astype(np.float64))
    found = (name for name in levels if own.crosses(levels[name]))
    return tuple(sorted(found, key=lambda name: (-len(levels[name].sizes), name))[:1])


def _count_times(values: np.ndarray) -> int:
    """The number of distinct values; 0 if too many rows have none."""
    gaps = np.isnan(values)
    return 0 if gaps.mean() > _MOST_GAPS else len(np.unique(values[~gaps]))


def _holds_years(name: str, values: np.ndarray) -> bool:
    return _count_times(values) > 1 and names_a_year(name)


def _is_steady(years: np.ndarray) -> bool:
    """Whether the years have similar numbers of rows. Vintages and model years have a thin tail."""
    sizes = np.unique(years[~np.isnan(years)], return_counts=True)[1]
    return len(sizes) >= _FEWEST_TIMES and np.quantile(sizes, 0.25) >= _THIN_YEAR * sizes.max()


def _counts_time(name: str, values: np.ndarray) -> bool:
    """Whether numbers look like a running clock, and not like a duration or an hour of the day."""
    if _count_times(values) < _FEWEST_STEPS:
        return False
    low, median, high = np.nanquantile(values, [0.01, 0.5, 0.99], method="lower")
    is_cycle = any(high <= _CYCLES.get(word, -np.inf) for word in words_of(name))
    if is_cycle or (words_of(name) == ["time"] and not _ticks(values)):
        return False
    return median >= (1 - _EARLIEST_MEDIAN) * low + _EARLIEST_MEDIAN * high


def _ticks(values: np.ndarray) -> bool:
    """Whether the values come in even steps, or are very many. Survival times do neither."""
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    return len(steps) >= _MANY_TICKS or np.isclose(steps, np.median(steps)).mean() >= 0.9


class Levels:
    """A column grouped by its distinct values. The gaps are one group."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        _, self.first, self.codes, self.sizes = np.unique(values, True, True, True)

    @cached_property
    def could_be_subjects(self) -> bool:
        """Whether there are enough levels, many of them repeat, and none dominates."""
        sizes, count = self.sizes[~np.isnan(self.values[self.first])], len(self.codes)
        repeating = sizes[sizes > 1].sum() >= _LEAST_REPEATING * count
        return (
            len(sizes) >= _FEWEST_SUBJECTS and sizes.max() <= _LARGEST_SHARE * count and repeating
        )

    def fixes(self, other: "Levels") -> bool:
        """Whether the other column is constant within each level."""
        return bool((other.codes == other.codes[self.first][self.codes]).all())

    def crosses(self, other: "Levels") -> bool:
        """Whether the two columns form a panel: no pair of levels repeats, and many pairs occur."""
        count, width = len(self.codes), len(other.sizes)
        if not _LEAST_FILL * len(self.sizes) * width <= count <= len(self.sizes) * width:
            return False
        return len(np.unique(self.codes * width + other.codes)) == count


def is_named_like_a_subject(name: str) -> bool:
    """Whether a name is like `patient`, `store_no` or `loan_id`, and unlike `region_id`."""
    words = words_of(name)
    named = _names_a_subject(words) or is_named_like_a_key(name)
    return named and _FIXED_SET_WORDS.isdisjoint(words)


def named_subject(columns: Mapping[str, np.ndarray]) -> str | None:
    """Choose among columns named like subjects: `patient` before `loan_id`, then most levels."""
    levels = {name: Levels(values) for name, values in columns.items()}
    return min(
        (name for name in levels if levels[name].could_be_subjects),
        key=lambda name: (not _names_a_subject(words_of(name)), -len(levels[name].sizes), name),
        default=None,
    )


def find_panel(
    columns: Mapping[str, np.ndarray], categories: set[str], times: np.ndarray
) -> tuple[str, ...]:
    """The fewest columns whose levels have one row at each time, as the stores of a chain do.

    Their names do not matter, nor how few the levels are. There are none if each time has one row.
    """
    moments, count = Levels(times), len(times)
    if len(moments.sizes) >= _UNIQUE * count:
        return ()
    levels = {name: Levels(values) for name, values in columns.items()}
    # A subject has several times, and a time several subjects.
    names = [x for x in levels if _FEWEST_TIMES * len(levels[x].sizes) <= count]
    names = [name for name in names if not moments.fixes(levels[name])]
    names.sort(key=lambda x: (not is_named_like_a_subject(x), x not in categories, x))
    for size in range(1, _MOST_KEYS + 1):
        for keys in combinations(names if size == 1 else names[:_KEYS_TRIED], size):
            if (
                np.prod([float(len(levels[x].sizes)) for x in keys]) * len(moments.sizes)
                < _UNIQUE * count
            ):
                continue
            codes = np.zeros(count, np.int64)
            for name in keys:
                codes = np.unique(codes * count + levels[name].codes, return_inverse=True)[1]
            n_subjects, n_cells = codes.max() + 1, len(np.unique(codes * count + moments.codes))
            fewest = max(_FEWEST_TIMES, _LEAST_FILL * len(moments.sizes)) * n_subjects
            if n_cells >= max(_UNIQUE * count, fewest):
                return keys
    return ()


def evident_subject(
    columns: Mapping[str, np.ndarray], categories: set[str], free: set[str], targets: np.ndarray
) -> str | None:
    """A subject that shows in the table's layout, whatever its name; None if there is none.

    It has one row per occasion, or many other columns are constant within it. Of the `free` columns
    that qualify, the one with the most levels is taken.
    """
    levels = {name: Levels(values) for name, values in columns.items()}
    occasions = {name for name in levels if not _OCCASION_WORDS.isdisjoint(words_of(name))}

    def is_subject(name: str) -> bool:
        own = levels[name]
        if not own.could_be_subjects or not _FIXED_SET_WORDS.isdisjoint(words_of(name)):
            return False
        others = [other for other in levels.values() if other is not own]
        laid_out = any(own.crosses(levels[each]) for each in occasions) or _has_traits(own, others)
        return laid_out and (name in categories or _are_codes(own, targets))

    found = filter(is_subject, free - occasions)
    return min(found, key=lambda name: (-len(levels[name].sizes), name), default=None)


def _names_a_subject(words: list[str]) -> bool:
    stem = [word for word in words if word not in _KEY_WORDS] or words
    return bool(stem) and stem[-1].removesuffix("id") in _SUBJECT_WORDS


def _has_traits(own: Levels, others: list[Levels]) -> bool:
    """Whether many columns describe the level, as sex and height do a person, but not all."""
    telling = [other for other in others if other.sizes.max() < 0.9 * len(other.codes)]
    traits = sum(len(other.sizes) <= len(own.sizes) and own.fixes(other) for other in telling)
    return max(_FEWEST_TRAITS, _LEAST_TRAIT_SHARE * len(others)) <= traits < len(telling)


def _are_codes(own: Levels, targets: np.ndarray) -> bool:
    """Whether these are whole numbers whose order says nothing about the target."""
    means = np.bincount(own.codes, targets / (np.abs(targets).max() or 1)) / own.sizes
    means -= means.mean()
    is_smooth = (means[1:] * means[:-1]).sum() > _SMOOTH * np.square(means).sum()
    return not is_smooth and not (own.values % 1 > 0).any()
