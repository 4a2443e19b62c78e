"""Points on the globe: a column of latitudes with one of longitudes, or both in each cell."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from nearkin.core.codec import require
from nearkin.core.errors import InputError
from nearkin.table.kinds.field import ASKED, Field, Profile, Role
from nearkin.table.kinds.number import NumberField
from nearkin.table.names import words_of
from nearkin.table.parse.gaps import value_gaps, without_gaps
from nearkin.table.table import Column, Table, flags, matches, strings
from nearkin.table.text import listed, quoted

EARTH_RADIUS = 6371.0088  # kilometres, the mean
_AXES = {
    **dict.fromkeys(["lat", "latitude", "latitud", "latitudine", "breitengrad"], "latitude"),
    **dict.fromkeys(["lon", "lng", "long", "longitude", "longitud", "longitudine"], "longitude"),
    "längengrad": "longitude",
}
_RANGES = {"latitude": (-90, 90), "longitude": (-180, 360)}
_DEGREES = r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?\s*°?"
_ANGLE = r"[-+]?\d{1,3}(?:\.\d+)?(?:[eE]-\d+)?"
_TWO_ANGLES = rf"\s*(?P<first>{_ANGLE})(?:\s*[,;]\s*|\s+)(?P<second>{_ANGLE})"
_HEIGHT = r"(?:[,\s]+[-+\d.]+)?\s*"
# The two standards put the longitude first, and people the latitude.
_WKT = rf"(?i)^(?:SRID=4326;)?POINT\s*Z?\s*\({_TWO_ANGLES}{_HEIGHT}\)$"
_GEOJSON = rf"""^\{{.*coordinates["']\s*:\s*(?:array\()?\[{_TWO_ANGLES}{_HEIGHT}\].*\}}$"""
_COORDINATES = rf"^\[{_TWO_ANGLES}{_HEIGHT}\]$"  # a GeoJSON point's, once its keys are columns
_PAIR = rf"^\(?{_TWO_ANGLES}\s*\)?$"
_TWO_DECIMALS = re.compile(r"\d\.\d+[,;\s]+[-+]?\d+\.\d")
_FIRST_CELLS = 200


@dataclass(frozen=True, repr=False)
class PlaceField(Field):
    """One half of a place. The latitude has the block for both, and the longitude has none.

    The block is the point in east-north-up coordinates, in kilometres from `origin`. The chord
    between two points grows with their great-circle distance, so it gives the same nearest rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from nearkin.table import Schema
    >>> fiji = pd.DataFrame({"lat": [-16.5, -16.6], "lon": [179.9, -179.9]})
    >>> round(kilometres(*Schema.infer(fiji, {"lat": "place", "lon": "place"}).encode(fiji)))
    24
    """

    kind = "place"

    longitude: str = ""  # on the latitude's field, the name of the other column
    origin: tuple[float, ...] = (0.0, 0.0)  # degrees; amid the training rows

    @classmethod
    def infer(cls, profile: Profile) -> None:
        """No column is a place alone: see `with_places`."""

    @classmethod
    def asked(cls, profile: Profile) -> "PlaceField":
        whole = PointField.of(profile.column) if profile.column.holds == "text" else None
        return whole or cls(profile.name, ASKED)

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("part",) * 3 if self.longitude else ()

    @property
    def used(self) -> bool:
        return True

    @property
    def partners(self) -> tuple[str, ...]:
        return (self.longitude,) if self.longitude else ()

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        if not self.longitude:
            return super().encode(column)
        return self.at(degrees(column, "latitude"), degrees(partners[0], "longitude"))

    def encode_cell(self, value: Any, *partners: Any) -> tuple[float, ...] | None:
        if not self.longitude:
            return ()
        angles = zip((value, *partners), _RANGES.values(), strict=False)
        if not partners or not all(
            type(a) is float and low <= a <= high for a, (low, high) in angles
        ):
            return None
        return tuple(self.at([value], partners)[0].tolist())

    def at(self, latitudes: ArrayLike, longitudes: ArrayLike) -> NDArray[np.float64]:
        """The block for places that are given in degrees."""
        x, y, z = _on_unit_sphere(latitudes, np.subtract(longitudes, self.origin[1]))
        cos, sin = math.cos(math.radians(self.origin[0])), math.sin(math.radians(self.origin[0]))
        return EARTH_RADIUS * np.column_stack([y, cos * z - sin * x, cos * x + sin * z - 1])

    def decode_one(self, encoded: Any) -> tuple[float, float] | None:
        """The latitude and the longitude, to a centimetre."""
        if not self.width or np.isnan(encoded).any():
            return None
        east, north, up = np.divide(encoded, EARTH_RADIUS).tolist()
        cos, sin = math.cos(math.radians(self.origin[0])), math.sin(math.radians(self.origin[0]))
        x, z = cos * (up + 1) - sin * north, sin * (up + 1) + cos * north
        latitude, turn = _in_degrees(x, east, z)
        return round(latitude, 7), round((turn + self.origin[1] + 180) % 360 - 180, 7)

    def spell(self, encoded: Any) -> str:
        place = self.decode_one(encoded)
        return "" if place is None else f"{place[0]:.7g}, {place[1]:.8g}"

    def typed(self, column: Column) -> pa.Array:
        return pa.array(degrees(column, "longitude"), from_pandas=True)

    def check(self) -> None:
        super().check()
        require(len(self.origin) == 2 and max(map(abs, self.origin)) <= 180)


@dataclass(frozen=True, repr=False)
class PointField(PlaceField):
    """A place in one cell: `(40.7, -73.9)`, `POINT (-73.9 40.7)` or a GeoJSON point.

    Examples
    --------
    >>> from nearkin.table import Schema
    >>> schema = Schema.infer([["(40.7, -73.9)"], ["(51.5, -0.1)"]])
    >>> schema.decode(schema.encode([["POINT (2.35 48.85)"]]))
    {'x0': [(48.85, 2.35)]}
    """

    swapped: bool = False  # whether a bare pair has the longitude first

    @classmethod
    def infer(cls, profile: Profile) -> Self | None:  # type: ignore[override]
        column = profile.column
        if column.holds != "text":
            return None
        # Two whole numbers are more often a size or a score.
        head = column.take(np.arange(min(len(column), _FIRST_CELLS)))
        if not any(map(_TWO_DECIMALS.search, strings(head.trimmed.drop_null().unique()))):
            return None
        return None if np.isnan(_points(head, False)[0]).all() else cls.of(column)

    @classmethod
    def of(cls, column: Column) -> Self | None:
        """The column's field, if nearly all of its cells are points, in one order or the other."""
        filled = ~value_gaps(column.trimmed)
        for swapped in (False, True):
            north, east = _points(column, swapped)
            if (valid := _in_range(north, east)).any() and (
                filled & ~valid
            ).sum() <= filled.sum() / 20:
                origin = _middle(north[valid], east[valid])
                return cls(
                    column.name, "points on the globe", "text", origin=origin, swapped=swapped
                )
        return None

    @property
    def roles(self) -> tuple[Role, ...]:
        return ("part",) * 3

    def degrees(self, column: Column) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The latitudes and the longitudes."""
        north, east = _points(column, self.swapped)
        valid = _in_range(north, east)
        column.excuse(~valid & ~value_gaps(column.trimmed), "is not a point on the globe")
        return np.where(valid, north, np.nan), np.where(valid, east, np.nan)

    def encode(self, column: Column, *partners: Column) -> NDArray[np.float64]:
        return self.at(*self.degrees(column))

    def encode_cell(self, value: Any, *partners: Any) -> None:
        return None

    def typed(self, column: Column) -> pa.Array:
        return without_gaps(column.trimmed)


def kilometres(block: ArrayLike, other: ArrayLike) -> Any:
    """The great-circle distance between rows of a place's block."""
    straight = np.linalg.norm(np.subtract(block, other), axis=-1)
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(straight / (2 * EARTH_RADIUS), 1))


def with_places(fields: Sequence[Field], table: Table, asked: Collection[str]) -> list[Field]:
    """The fields, with each latitude and its longitude joined. Those `asked` keep their kind."""
    columns = dict(zip(table.names, table.columns, strict=True))
    places = [field.name for field in fields if type(field) is PlaceField]
    numbers = [f.name for f in fields if isinstance(f, NumberField) and f.name not in asked]
    pairs = [
        pair
        for pair in _named_pairs(places + numbers)
        if {*pair} & {*places} or _are_degrees(*(columns[name] for name in pair))
    ]
    alone = [name for name in places if not any(name in pair for pair in pairs)]
    if len(alone) not in (0, 2):
        raise InputError(
            f"A place is two columns, but it is not clear what goes with {listed(alone)}. Give the "
            "kind 'place' to a latitude and a longitude, or name them like start_lat and start_lon."
        )
    if alone:
        first, second = sorted(alone, key=list(asked).index)
        swapped = _half(first)[0] == "longitude" or _half(second)[0] == "latitude"
        pairs.append((second, first) if swapped else (first, second))
    joined: dict[str, Field] = {}
    for latitude, longitude in pairs:
        origin = _middle(
            degrees(columns[latitude], "latitude"), degrees(columns[longitude], "longitude")
        )
        reason = f"the latitude, with {quoted(longitude)}"
        joined[latitude] = PlaceField(latitude, reason, longitude=longitude, origin=origin)
        joined[longitude] = PlaceField(longitude, f"the longitude, with {quoted(latitude)}")
    return [joined.get(field.name, field) for field in fields]


def degrees(column: Column, axis: str) -> NDArray[np.float64]:
    """A column of latitudes or longitudes. No angle has thousands, so a comma is a decimal mark."""
    values, wrong = _angles(column, axis)
    low, high = _RANGES[axis]
    column.excuse(wrong, f"is not a {axis} in degrees, from {low} to {high}")
    return np.where(wrong, np.nan, values)


def _points(column: Column, swapped: bool) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The latitude and the longitude in each cell; NaN for a cell that is no point."""
    angles = np.full((2, len(column)), np.nan)
    patterns = {_WKT: True, _GEOJSON: True, _PAIR: swapped}
    if words_of(column.name)[-1:] == ["coordinates"]:
        patterns[_COORDINATES] = True
    for pattern, longitude_first in patterns.items():
        found = pc.extract_regex(column.trimmed, pattern)
        rows, (first, second) = flags(found.is_valid()), found.drop_null().flatten()
        pair = (second, first) if longitude_first else (first, second)
        angles[:, rows] = [pc.utf8_ltrim(half, "+").cast(pa.float64()) for half in pair]
    return angles[0], angles[1]


def _in_range(north: NDArray[np.float64], east: NDArray[np.float64]) -> NDArray[np.bool_]:
    (south_pole, north_pole), (west_end, east_end) = _RANGES.values()
    return (south_pole <= north) & (north <= north_pole) & (west_end <= east) & (east <= east_end)


def _angles(column: Column, axis: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The cells as numbers, and which of them are neither a gap nor in range."""
    if column.holds in ("number", "integer"):
        values, strays = column.floats(), np.zeros(len(column), bool)
    else:
        readable = matches(column.trimmed, _DEGREES)
        text = pc.if_else(readable, pc.utf8_rtrim(column.trimmed, "° \t"), None)
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")
        values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        strays = flags(pc.is_null(text)) & ~value_gaps(column.trimmed)
    low, high = _RANGES[axis]
    return values, strays | (values < low) | (values > high)


def _are_degrees(latitudes: Column, longitudes: Column) -> bool:
    north, off_north = _angles(latitudes, "latitude")
    east, off_east = _angles(longitudes, "longitude")
    return not (off_north | off_east).any() and not np.isnan(north + east).all()


def _half(name: str) -> tuple[str | None, tuple[str, ...]]:
    """Which half of a place a name promises, and the rest of the name."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    axes = {_AXES[word] for word in words if word in _AXES}
    return axes.pop() if len(axes) == 1 else None, tuple(w for w in words if w not in _AXES)


def _named_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """The latitudes and longitudes whose names agree in all else."""
    named = {_half(name): name for name in sorted(names, reverse=True)}
    return [
        (name, named["longitude", rest])
        for (axis, rest), name in named.items()
        if axis == "latitude" and ("longitude", rest) in named
    ]


def _middle(latitudes: ArrayLike, longitudes: ArrayLike) -> tuple[float, float]:
    """The latitude and longitude of the points' centroid, to two decimals."""
    points = _on_unit_sphere(latitudes, longitudes)
    known = ~np.isnan(points[0])
    latitude, longitude = _in_degrees(*(math.fsum(axis[known]) for axis in points))
    return round(latitude, 2), round(longitude, 2)


def _on_unit_sphere(latitudes: ArrayLike, longitudes: ArrayLike) -> tuple[Any, Any, Any]:
    north, east = np.radians(latitudes), np.radians(longitudes)
    return np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)


def _in_degrees(x: float, y: float, z: float) -> tuple[float, float]:
    return math.degrees(math.atan2(z, math.hypot(x, y))), math.degrees(math.atan2(y, x))
