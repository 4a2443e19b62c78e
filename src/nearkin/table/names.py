"""Column names: matching one that was typed a little differently, and what a name suggests."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from nearkin.core.errors import InputError
from nearkin.table.text import fold, listed, quoted, tidy

_KEY_WORDS = frozenset(["id", "uuid", "guid", "pid", "identifier", "sku"])
_POSTCODES = {"zip", "zipcode", "postcode", "postalcode", "pincode", "plz", "fips"}
_CODE_WORDS = _KEY_WORDS | _POSTCODES | {"code", "key", "ticket", "invoice", "no"}
_TIME_UNITS = {"year", "yr", "quarter", "month", "week", "day", "hour", "minute"}
_TIME_STEPS = {"timestep", "step", "period", "tick", "cycle", "epoch", "frame"}
_TIME_WORDS = {"time", "timestamp", "date", "instant"} | _TIME_UNITS | _TIME_STEPS


def squeeze(name: str) -> str:
    """The loosest form of a name: `Body mass`, `body_mass` and `BodyMass` are one."""
    return re.sub(r"(?<=[^\W\d])[-.](?=[^\W\d])|[ _]", "", fold(name)) or name


_FORMS: tuple[Callable[[str], str], ...] = (str, tidy, fold, squeeze)


def match_names(wanted: Sequence[str], present: Sequence[str]) -> list[int | None]:
    """The position in `present` of each wanted name. A closer spelling takes a column first."""
    found: list[int | None] = [None] * len(wanted)
    for form in _FORMS:
        if None not in found:
            break
        free = defaultdict(list)
        for position in sorted(set(range(len(present))).difference(found)):
            free[form(present[position])].append(position)
        for place, name in enumerate(wanted):
            if found[place] is None and (positions := free.pop(form(name), None)):
                if len(positions) > 1:
                    rivals = listed([present[position] for position in positions])
                    raise InputError(
                        f"The name {quoted(name)} fits several columns: {rivals}. "
                        "Spell it exactly as one of them, or rename the others."
                    )
                found[place] = positions[0]
    return found


def record_columns(records: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """The cells of records by key, with None where a record lacks the key.

    Keys that are spellings of one name, such as `Age` and `age`, are one column under the first of
    them, unless some record has both.
    """
    spellings = defaultdict(list)
    for key in dict.fromkeys(key for record in records for key in record):
        spellings[squeeze(key) if isinstance(key, str) else key].append(key)
    columns: dict[Any, list[Any]] = {}
    for keys in spellings.values():
        if len(keys) == 1 or any(len(record.keys() & keys) > 1 for record in records):
            columns |= {key: [record.get(key) for record in records] for key in keys}
        else:
            columns[keys[0]] = [next((r[key] for key in keys if key in r), None) for r in records]
    return columns


def absent_columns(
    absent: Sequence[str],
    present: Sequence[str],
    owner: str,
    spare: Sequence[str] | None = None,
    why: str = "",
) -> InputError:
    """The error for names that `owner` has no column for. It suggests one of the `spare` names."""
    folded = {fold(name): name for name in (present if spare is None else spare)}
    close = get_close_matches(fold(absent[0]), folded, n=1, cutoff=0.7)
    hint = f" Is {quoted(folded[close[0]])} meant?" if close else ""
    noun = "column" if len(absent) == 1 else "columns"
    return InputError(
        f"{owner} has no {noun} {listed(absent)}{why}.{hint} Its columns are {listed(present, 30)}."
    )


def refuse_repeats(names: Sequence[str], owner: str) -> None:
    """Raise if two columns have one name."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        places = [str(place + 1) for place, name in enumerate(names) if name == repeated[0]]
        raise InputError(
            f"{owner} repeats the column name {quoted(repeated[0])} "
            f"(columns {' and '.join(places[:2])}). Give each column a name of its own."
        )


def words_of(name: str) -> list[str]:
    """The words in a name, whether it is written `customer_id` or `CustomerID`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_named_like_a_key(name: str) -> bool:
    """Whether a name is like `id`, `store_id`, `PassengerId` or `id_client`, but not `time_id`."""
    words = words_of(name)
    timed = len(words) == 2 and is_named_like_time(name)
    return bool(words) and (words[-1] in _KEY_WORDS or words[0] == "id") and not timed


def is_named_like_time(name: str) -> bool:
    """Whether a name is like `t`, `step`, `day_index` or `WeeksSinceLaunch`."""
    words = words_of(name)
    return words[:1] == ["t"] or any(word.removesuffix("s") in _TIME_WORDS for word in words)


def is_named_like_a_code(name: str) -> bool:
    """Whether a name promises labels rather than amounts."""
    return not _CODE_WORDS.isdisjoint(words_of(name)[-1:])


def name_meant(key: Any, names: Sequence[str]) -> str:
    """The name for a column's key. A whole number is a position, unless a column is so named."""
    is_position = isinstance(key, Integral) and str(key) not in names and 0 <= int(key) < len(names)
    return names[int(key)] if is_position else str(key)
