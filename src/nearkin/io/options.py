"""What the user may say about a file, where the file itself leaves doubt."""

import io
from dataclasses import dataclass

from nearkin.core.errors import InputError
from nearkin.table.parse.dates import ORDERS
from nearkin.table.text import quoted

_MARKS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_MARKS |= {"point": ".", "dot": "."}


@dataclass
class ReadOptions:
    """Each option is worked out from the file when it is None."""

    encoding: str | None = None
    sep: str | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        self.sep = _MARKS.get(str(self.sep).lower(), self.sep)
        self.decimal = _MARKS.get(str(self.decimal).lower(), self.decimal)
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise InputError(f"--sep must be one character, tab or space, not {quoted(self.sep)}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be a point or a comma, not {quoted(self.decimal)}.")
        if self.dates not in (None, *ORDERS):
            raise InputError(f"--dates must be day-first or month-first, not {quoted(self.dates)}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {quoted(self.encoding)} is not a known text encoding. "
                "Common ones are utf-8, utf-16, cp1252 and cp1250."
            ) from None
