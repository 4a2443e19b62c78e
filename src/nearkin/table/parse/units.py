"""What stands around a number's digits. Its unit is a form such as "${}" or "{} km/h"."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearkin.table.parse.notation import BARE, Parsed

SIGNS = "$¢£¥฿₠-₿"
_CURRENCY = (
    rf"[A-Z]{{0,2}}[{SIGNS}]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN"
    r"|ZAR|kr\.?|zł|Kč|Rs\.?|Fr\."
)
# Any text may follow a number, but what leads one is mostly a code, as in `PC 17599`.
_BEFORE = re.compile(rf"(?:(?:[<>]=?|[≤≥~]) ?)?(?P<money>(?:{_CURRENCY}) *)?")
_AFTER = re.compile(rf" *(?:[^\W\d_]|[%‰°/\"'{SIGNS}]|\+(?!\d)).*|")
_MAGNITUDE = re.compile(r"(?:[kKMB]| ?(?:bn|thousand|million|billion))(?![\w/])")
_MONEY_MAGNITUDE = re.compile(rf"{_MAGNITUDE.pattern}| ?[kKmMB](?![\w/])")
_EXPONENTS = {"k": "e3", "t": "e3", "m": "e6", "b": "e9"}
_SYNONYMS = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£", "JPY": "¥", "INR": "₹"}
_SECONDS = {"week": 604800, "wk": 604800, "day": 86400, "d": 86400, "hour": 3600, "hr": 3600}
_SECONDS |= {"h": 3600, "minute": 60, "min": 60, "second": 1, "sec": 1, "s": 1}
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥~]) ?|(?<=\})\+")


class Around(NamedTuple):
    """What the text around some digits does to their value, and the unit that is left."""

    sign: str
    exponent: str
    form: str


@lru_cache(4096)
def read_around(before: str, after: str) -> Around | None:
    """The meaning of the text before and after some digits; None if they are no number."""
    signs = "".join(re.findall("[-+(]", before)) + after[-1:] * after.endswith(("-", ")"))
    before, after = re.sub("[-+(]", "", before), re.sub(r"[-)]\Z", "", after)
    lead = _BEFORE.fullmatch(before)
    if not (lead and signs in ("", "+", "-", "()") and _AFTER.fullmatch(after)):
        return None
    money = lead["money"] or re.search(f"[{SIGNS}]", after)  # `5m` alone may be metres
    size = (_MONEY_MAGNITUDE if money else _MAGNITUDE).match(after)
    exponent = _EXPONENTS[size[0].strip()[0].lower()] if size else ""
    form = before + BARE + after[size.end() if size else 0 :]
    return Around("-" if signs in ("-", "()") else "", exponent, form)


@lru_cache(4096)
def meaning(form: str) -> str:
    """What a unit stands for, however it is spaced or spelled; empty for a bare number."""
    sign = form.replace(BARE, "").replace(" ", "")
    sign = _SYNONYMS.get(sign, sign.removesuffix(".").removesuffix("s") if len(sign) > 2 else sign)
    return sign if len(sign) == 2 and sign[0] in "mM" else sign.casefold()  # mW is not MW


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time; None for any other unit."""
    return 1e-3 if meaning(unit) == "ms" else _SECONDS.get(meaning(unit))


def is_bound(form: str, unit: str) -> bool:
    """Whether a form sets a limit in that unit, as `<0.05` and `3+` do."""
    return bool(_BOUND.search(form)) and meaning(_BOUND.sub("", form)) in ("", meaning(unit))


def is_unmistakable(form: str) -> bool:
    """Whether a form can only be a unit: not a bound as in `>3` or `3+`, or a code as in `7A`."""
    return not re.search(r"^[<>≤≥~]|\+|\d\w|[^a-z]\d$|\}[^\W\d]$", form)


def is_short_unit(form: str) -> bool:
    """Whether a form is too short to be words that happen to follow a number."""
    return bool(re.fullmatch(rf"(?:[^\W\d]|[%‰°/.{SIGNS}]){{0,5}}", meaning(form)))


def shared_unit(parsed: Parsed) -> str:
    """The unit that a column's numbers share, in its commonest spelling; empty if there is none."""
    units = {form: rows for form, rows in parsed.rows.items() if BARE in form and meaning(form)}
    if not units:
        return ""
    totals: Counter[str] = Counter()
    for form, rows in units.items():
        totals[meaning(form)] += rows
    unit = max(units, key=lambda form: (totals[meaning(form)], units[form], form))
    bare = np.abs(parsed.values[parsed.having(lambda form: form == BARE)]) > 0
    if totals[meaning(unit)] > bare.sum() or re.fullmatch(f"[%{SIGNS}]", meaning(unit)):
        return unit
    amounts = np.unique(parsed.values[parsed.having(lambda form: form == unit)])
    return unit if len(amounts) >= 3 and is_unmistakable(unit) else ""
