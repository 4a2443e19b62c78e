"""The settings of a page for a customer: its title, its nouns, and its labels and units."""

import math
import os
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from nearkin.core.display import printable
from nearkin.core.errors import InputError
from nearkin.table.text import listed, quoted


@dataclass(frozen=True)
class ColumnLabel:
    """What a column is called, and how its numbers are written."""

    label: str
    unit: str = ""
    scale: float = 1.0  # 100 shows a share as a percentage


@dataclass(frozen=True)
class PageSettings:
    """The keys of the settings file, which docs/explaining.md describes."""

    title: str = ""
    noun: str = "case"
    plural: str = ""
    unit: str = ""
    chance: str = ""
    columns: Mapping[str, ColumnLabel] = field(default_factory=dict)
    classes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Mapping[str, Any] | str | os.PathLike[str]) -> Self:
        """From a TOML file, or from a mapping with the same keys."""
        given = _checked(cls, source if isinstance(source, Mapping) else _toml(source), "the page")
        columns = {
            str(name): ColumnLabel(**_checked(ColumnLabel, _as_entry(name, own), quoted(name)))
            for name, own in given.pop("columns", {}).items()
        }
        classes = given.pop("classes", {})
        if wrong := [name for name, label in classes.items() if not isinstance(label, str)]:
            raise InputError(f"The label of the class {quoted(wrong[0])} must be text in quotes.")
        return cls(columns=columns, classes=classes, **given)


def with_unit(number: str, unit: str) -> str:
    """A currency sign leads, and any other unit follows, unless `{}` in it places the number."""
    sign, digits = (number[0], number[1:]) if number[0] in "+-" else ("", number)
    if "{}" not in unit:
        is_currency = bool(unit) and unicodedata.category(unit[-1]) == "Sc"
        unit = unit + "{}" if is_currency else "{}" + " " * (unit not in ("", "%")) + unit
    return sign + printable(unit, 40).replace("{}", digits)


def _toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    name = printable(os.fspath(path))
    try:
        return tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text, as TOML must be. Save it so.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{name} is not TOML, with lines such as title = "Your car": {printable(error)}.'
        ) from error


def _as_entry(name: Any, given: Any) -> Mapping[str, Any]:
    """A column's settings, which may be its label alone."""
    if isinstance(given, Mapping) and "label" not in map(str.lower, map(str, given)):
        raise InputError(
            f"The settings give the column {quoted(name)} no label. If its name has a dot in it, "
            "put the name in quotes."
        )
    return given if isinstance(given, Mapping) else {"label": given}


def _checked(kind: Any, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The keys of a dataclass in any letter case, each with a value of the right type."""
    types, checked = {own.name: own.type for own in fields(kind)}, {}
    for key, value in given.items():
        if (name := str(key).lower()) not in types:
            raise InputError(f"{quoted(key)} is not a key of {owner}, only {listed([*types])} are.")
        if types[name] is float:
            fits, wanted = isinstance(value, int | float) and 0 < value < math.inf, "above 0"
        elif types[name] is str:
            fits, wanted = isinstance(value, str), "text in quotes"
        else:
            fits, wanted = isinstance(value, Mapping), f"a section, headed [{name}]"
        if not fits:
            raise InputError(f"The {name} of {owner} must be {wanted}, not {quoted(value)}.")
        checked[name] = value
    return checked
