"""Users' text, as it is shown and as it is compared."""

import re
import unicodedata
from collections.abc import Sequence

# Control characters, line separators, lone surrogates and the marks that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def quoted(text: object, width: int = 60) -> str:
    """A name or a cell, made safe and short enough for a message."""
    whole = str(text)
    return f"'{printable(whole if len(whole) <= width else whole[: width - 1] + '…')}'"


def listed(texts: Sequence[object], most: int = 12) -> str:
    """The first few of `texts`, quoted, for a message."""
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest


def counted(count: int, noun: str) -> str:
    """'1 cell', '2 cells'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tidy(text: str) -> str:
    """One form for all the spacings and Unicode forms of `text`."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def fold(text: str) -> str:
    """One form for all the spacings, Unicode forms and letter cases of `text`."""
    return tidy(text).casefold()
