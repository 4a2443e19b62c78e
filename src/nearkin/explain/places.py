"""The map of an explanation: where the similar rows lie around a query that has a place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nearkin.explain.answers import Cells, SimilarRow
from nearkin.table.kinds.place import PlaceField, kilometres

_REACH = 0.38  # of the map's side, from its middle to the farthest row
_TOUCHING = 0.075  # the width of a numbered dot
_MIDDLE = (0.5, 0.5)

Point = tuple[float, float]


class Dot(NamedTuple):
    """A row on the map. Points run from 0 to 1, rightwards and downwards."""

    number: int
    point: Point
    label: Point  # the same, unless its number would hide another


class Map(NamedTuple):
    """An azimuthal equidistant map: bearings and distances from the query are true.

    The query is in the middle, and north is up.
    """

    dots: list[Dot]
    rings: list[tuple[float, str]]  # a radius, and its distance in words


def kilometres_away(place: tuple[str, str], query: Cells, row: Cells) -> float | None:
    """The great-circle distance between two rows, or None if either lacks the place."""
    offset = _offset(place, query, row)
    return None if offset is None else math.hypot(*offset)


def map_of(place: tuple[str, str], query: Cells, rows: Sequence[SimilarRow]) -> Map | None:
    """The rows, numbered from 1. None if the query or all of them lack a place."""
    offsets = {
        n: found for n, row in enumerate(rows, 1) if (found := _offset(place, query, row.values))
    }
    if not offsets:
        return None
    farthest = max(0.1, *(math.hypot(*offset) for offset in offsets.values()))
    scale, dots = _REACH / farthest, list[Dot]()
    for number, (east, north) in offsets.items():
        point = 0.5 + scale * east, 0.5 - scale * north
        dots.append(Dot(number, point, _free_spot(point, [_MIDDLE, *(x.label for x in dots)])))
    power = 10.0 ** math.floor(math.log10(0.6 * farthest))
    step = max(power * size for size in (1, 2, 5) if power * size <= 0.6 * farthest)
    return Map(dots, [(scale * km, f"{km:,g} km") for km in (step, 2 * step)])


def _free_spot(point: Point, taken: list[Point]) -> Point:
    """The first spot, on a spiral out from `point`, that touches none of those taken."""
    turn, spot = 0, point
    while any(math.dist(spot, other) < _TOUCHING for other in taken):
        turn += 1
        radius = _TOUCHING * math.sqrt(turn) / 3
        spot = point[0] + radius * math.cos(2.4 * turn), point[1] + radius * math.sin(2.4 * turn)
    return spot


def _offset(place: tuple[str, str], query: Cells, row: Cells) -> tuple[float, float] | None:
    """How far east and north of the query the row is, along the great circle."""
    origin, there = (tuple(cells[name] for name in place) for cells in (query, row))
    if None in origin + there:
        return None
    east, north, _ = point = PlaceField("", origin=origin).at(*there)[0]
    distance, bearing = float(kilometres(point, 0)), math.atan2(east, north)
    return distance * math.sin(bearing), distance * math.cos(bearing)
