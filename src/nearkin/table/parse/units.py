"""The currency signs and units that stand around numbers. A unit is a template such as "${}"."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.table.column import distinct, flags

_SIGNS = "[$¢£¥฿₠-₿]"
CURRENCY = (
    rf"(?:[A-Z]{{0,2}}{_SIGNS}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN"
    r"|ZAR|kr\.?|zł|Kč|Rs\.?|Fr\.)"
)
# A single letter counts only after a space: `4g` and `10m` are more often names than amounts.
MEASURE = (
    r"(?:%|°[CF]?|km/h|km|cm|mm|m²|m³|kg|mg|ml|lbs?|oz|ft|sq ?ft|mph|kWh|kW|kcal|hp|bpm|min|ms"
    r"|years?|months?|days?|hours?|miles?)"
)
LETTER = "[gmhslLVW]"
_SYNONYMS = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£", "JPY": "¥", "INR": "₹", "L": "l"}


def meaning(unit: str) -> str:
    """What a unit's template stands for, however it is spaced or spelled."""
    sign = unit.replace("{}", "").strip()
    return _SYNONYMS.get(sign, sign.removesuffix("s") if len(sign) > 2 else sign)


def common_unit(numbers: pa.Array, rows: NDArray[np.int64]) -> tuple[str, NDArray[np.bool_]]:
    """The unit that most rows have, and which of the distinct `numbers` have another."""
    marked = flags(pc.match_substring_regex(numbers, rf"{CURRENCY}|(?:{MEASURE}|{LETTER})\)?$"))
    if not marked.any():
        return "", marked
    shapes = pc.replace_substring_regex(numbers.filter(marked), "[-+−–()]", "")
    templates, which = distinct(pc.replace_substring_regex(shapes, r"[.,]?\d(?:.*\d)?[.,]?", "{}"))
    units = templates.to_pylist()
    unit = max(zip(np.bincount(which, rows[marked]), units, strict=True))[1]
    foreign = marked.copy()
    foreign[marked] = np.array([meaning(other) != meaning(unit) for other in units])[which]
    return unit, foreign
