"""Which column names a subject that has several rows, such as a patient or a store.

A subject differs from a category, such as a neighbourhood, in that new ones keep coming. One table
cannot show that, so it takes a name that says so, or rows that are laid out as repeated measures.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from nearkin.table.names import is_named_like_a_key, words_of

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
_FEWEST_SUBJECTS = 8
_LARGEST_SHARE = 0.2  # of the rows for one subject
_LEAST_REPEATING = 0.2  # of the rows have a subject with another row
_LEAST_FILL = 0.3  # of the pairs of a subject and an occasion
_FEWEST_TRAITS, _LEAST_TRAIT_SHARE = 2, 0.25  # of the other columns
_SMOOTH = 0.5  # the correlation of mean targets at adjacent values, from which a number measures


class Levels:
    """A column's codes or numbers as levels. The gaps are one level."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        _, self.first, self.codes, self.sizes = np.unique(values, True, True, True)

    @cached_property
    def could_be_subjects(self) -> bool:
        sizes, count = self.sizes[~np.isnan(self.values[self.first])], len(self.codes)
        repeating = sizes[sizes > 1].sum() >= _LEAST_REPEATING * count
        return (
            len(sizes) >= _FEWEST_SUBJECTS and sizes.max() <= _LARGEST_SHARE * count and repeating
        )

    def fixes(self, other: "Levels") -> bool:
        """Whether the other column is constant within each level."""
        return bool((other.codes == other.codes[self.first][self.codes]).all())

    def crosses(self, other: "Levels") -> bool:
        """Whether each row has a pair of levels to itself, and many of the pairs occur."""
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
    """The best of columns that are named like subjects: by its word, and then the finest."""
    levels = {name: Levels(values) for name, values in columns.items()}
    return min(
        (name for name in levels if levels[name].could_be_subjects),
        key=lambda name: (not _names_a_subject(words_of(name)), -len(levels[name].sizes), name),
        default=None,
    )


def evident_subject(
    columns: Mapping[str, np.ndarray], categories: set[str], free: set[str], targets: np.ndarray
) -> str | None:
    """The finest `free` column that has one row per occasion, or that fixes many other columns."""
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
    """Whether these are whole numbers along which the target jumps about."""
    means = np.bincount(own.codes, targets / (np.abs(targets).max() or 1)) / own.sizes
    means -= means.mean()
    is_smooth = (means[1:] * means[:-1]).sum() > _SMOOTH * np.square(means).sum()
    return not is_smooth and not (own.values % 1 > 0).any()
