"""The constants that a fitted model reads when it answers.

A model keeps its own copy and saves it in its file, so a change here reaches only the models that
are fitted afterwards. The constants that only learning reads are in `recipe`.
"""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from nearkin.core.codec import require

_Numbers = TypeVar("_Numbers")


@dataclass(frozen=True)
class Tails:
    """Which of a column's values are too extreme to have a say in its scale."""

    trimmed: float  # the share of the rows at each end that is always set aside
    most_wild: float  # the largest share at each end that can be outliers
    leap: float  # an outlier lies past a gap of this many times the range of the other values
    sample: int  # rows from which a scale is measured


@dataclass(frozen=True)
class Constants:
    """What the answers of an Auto model depend on, besides its rows and what it has learned."""

    tails: Tails

    # The vote and its correction
    close_for_values: int  # rows in the kernel ridge fit; with the query they fill whole tiles
    close_for_classes: int
    faint_axis: float  # an axis with less than this share of the weight is left out of the search
    scale_floor: float  # of the mean, under which a residual under the log link shrinks no further
    overshoot: float  # of the targets' range, by which cells within their ranges may leave it
    farthest_edge: float  # ranges beyond a column's end, past which no slope is believed

    # Cells that training cannot speak for
    donors: int  # similar rows whose cells stand in for a gap
    even_part: float  # of the weight by which donors are found, so that every column has a say
    rare_gaps: float  # of the rows; calibration has already met gaps that are commoner
    fewest_gaps: int  # from which a learner can tell what a gap means
    far: float  # of a column's range; a number this far beyond either end makes its row remote
    range_rows: int  # rows that tell whether the end of a range is an outlier

    # Intervals and sets
    margin: float  # standard errors of the coverage, because the same rows also chose the model
    fewest_per_class: int  # calibration rows; smaller classes are pooled
    fewest_pooled: int  # or one mistyped label would be in every set


def read_constants(kind: type[_Numbers], state: dict[str, Any]) -> _Numbers:
    """A dataclass of constants from its `asdict`, if each is a positive number of its type."""
    values = {}
    for field in fields(kind):  # type: ignore[arg-type]
        value = state[field.name]
        if field.type is Tails:
            value = read_constants(Tails, value)
        else:
            require(isinstance(value, int | field.type) and 0 < value < 2**20)
        values[field.name] = value
    return kind(**values)


TAILS = Tails(trimmed=0.005, most_wild=0.1, leap=10, sample=20_000)
CONSTANTS = Constants(
    tails=TAILS,
    close_for_values=39,
    close_for_classes=31,
    faint_axis=0.003,
    scale_floor=0.05,
    overshoot=0.25,
    farthest_edge=2.0,
    donors=9,
    even_part=0.2,
    rare_gaps=0.05,
    fewest_gaps=5,
    far=0.25,
    range_rows=2000,
    margin=0.5,
    fewest_per_class=20,
    fewest_pooled=5,
)
