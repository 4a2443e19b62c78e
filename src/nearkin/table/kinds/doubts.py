"""What the user should hear about the kinds that were inferred."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nearkin.table.column import spelled
from nearkin.table.kinds.constant import ConstantField
from nearkin.table.kinds.field import Field
from nearkin.table.kinds.identifier import numbers_rows
from nearkin.table.kinds.profile import Profile

_ROW_NUMBER = (
    "Used {} as numbers, though each row has its own, as in a row number. If the table was sorted "
    "by the target and then numbered, that is a leak."
)
_CODE = (
    "In {{}}, {} is frequent and far from the other values, as a code for missing would be. It was "
    "read as a number."
)


def doubts_about(profile: Profile, field: Field) -> Iterator[tuple[str, str]]:
    """Each doubt, with `{}` for the columns that share it, and its remedy."""
    if not field.used and not isinstance(field, ConstantField):
        yield "Left out {}: too few rows share a value to be alike by it.", "kind"
    elif field.used and profile.contents.holds == "number" and not profile.holds_labels:
        for code in _codes_for_gaps(profile.values):
            yield _CODE.format(spelled(code)), "missing"
        if numbers_rows(profile):
            yield _ROW_NUMBER, "kind"


def _codes_for_gaps(values: NDArray[np.float64]) -> list[float]:
    """The lowest and the highest value, if they look like -999 or 9999 in place of a gap."""
    codes = []
    for end in (float(values.min()), float(values.max())):
        at_end = values == end
        if abs(end) < 9 or at_end.sum() < max(3, len(values) / 100):
            continue
        rest = values[~at_end]
        if len(rest) < 10 or len(np.unique(rest)) < 4:
            continue
        low, high = np.quantile(rest, [0.01, 0.99], method="nearest").tolist()
        distance = max(float(rest.min()) - end, end - float(rest.max()))
        spreads = 2 if end < 0 or spelled(end).startswith("9") else 20
        if distance > spreads * (high - low) > 0 or end < 0 <= rest.min():
            codes.append(end)
    return codes
