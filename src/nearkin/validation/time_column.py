"""Which column orders the rows in time. Names and values decide, never the order of the rows."""

from collections.abc import Mapping

import numpy as np

from nearkin.table.names import is_named_like_time, words_of

# With any other word, as in lead_time or year_built, a number is a fact about the row.
_PLAIN_WORDS = frozenset(
    words_of(
        "index idx id no num number stamp unix utc of at calendar fiscal sale sales sold order "
        "event transaction record recorded observed observation obs survey created report"
    )
)
_FACT_WORDS = frozenset(
    words_of("birth birthday birthdate dob born built founded expiry expiration expires maturity")
)
_CYCLES = {"sec": 60, "minute": 60, "hour": 24, "day": 31}
_FEWEST_TIMES, _FEWEST_STEPS = 3, 20  # distinct dates or years; other numbers
_MANY_TICKS = 1000
_THIN_YEAR = 0.2  # of the rows of the fullest
_MOST_GAPS = 0.1
_EARLIEST_MEDIAN = 0.3  # of the range; durations crowd at the low end, and moments do not


def names_a_moment(name: str) -> bool:
    """Whether the name of a number is like `year`, `step` or `order_timestamp`, and not `days`."""
    words = [word for word in words_of(name) if word not in _PLAIN_WORDS]
    return bool(words) and all(is_named_like_time(w) and not w.endswith("s") for w in words)


def find_time(dates: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]) -> str | None:
    """The fullest date column, or else a number that counts time. `numbers` name moments."""
    dates = {
        name: values
        for name, values in dates.items()
        if _FACT_WORDS.isdisjoint(words_of(name)) and _count(values) >= _FEWEST_TIMES
    }
    years = {name: values for name, values in numbers.items() if _holds_years(name, values)}
    steps = {name: values for name, values in numbers.items() if _counts_time(name, values)}
    if years:  # beside a year, a week or a day starts again
        steps = {name: values for name, values in steps.items() if np.nanmax(values) > 366}
    found = dates or steps | {name: values for name, values in years.items() if _is_steady(values)}
    return min(found, key=lambda n: (np.isnan(found[n]).sum(), -_count(found[n]), n), default=None)


def _count(values: np.ndarray) -> int:
    """The number of distinct values; 0 if too many rows have none."""
    gaps = np.isnan(values)
    return 0 if gaps.mean() > _MOST_GAPS else len(np.unique(values[~gaps]))


def _holds_years(name: str, values: np.ndarray) -> bool:
    return _count(values) > 1 and not {"year", "yr"}.isdisjoint(words_of(name))


def _is_steady(years: np.ndarray) -> bool:
    """Rows arrive at some rate. A vintage or a model year thins out into a long tail instead."""
    sizes = np.unique(years[~np.isnan(years)], return_counts=True)[1]
    return len(sizes) >= _FEWEST_TIMES and np.quantile(sizes, 0.25) >= _THIN_YEAR * sizes.max()


def _counts_time(name: str, values: np.ndarray) -> bool:
    if _count(values) < _FEWEST_STEPS:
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
