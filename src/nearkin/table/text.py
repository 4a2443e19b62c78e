"""Normalise text for comparison, and quote it for messages."""

import unicodedata
from collections.abc import Sequence

from nearkin.core.display import printable

# Typographic quotes and dashes become plain ones, and characters with no width go.
_PLAIN = str.maketrans("‘’“”‐‑–—−", "''\"\"-----", "\u00ad\u200b\u200e\u200f\u2060\ufeff")
_NARROW = str.maketrans("\u00a0\u2007\u2009\u202f\u3000−–’￥￡", "     --'¥£")
_NARROW |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


def narrow(text: str) -> str:
    """`text` with plain digits, spaces and signs for full-width and typographic ones."""
    return text if text.isascii() else text.translate(_NARROW)


def quoted(text: object, width: int = 60) -> str:
    """A name or a cell, made safe and short enough for a message."""
    return f"'{printable(text, width)}'"


def listed(texts: Sequence[object], most: int = 12) -> str:
    """The first few of `texts`, quoted, for a message."""
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest


def tidy(text: str) -> str:
    """One form for all the spacings and Unicode forms of `text`."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_PLAIN))
    return " ".join(text.strip("\0").split())


def fold(text: str) -> str:
    """One form for all the spacings, Unicode forms and letter cases of `text`."""
    return tidy(text).casefold()
