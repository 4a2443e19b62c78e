"""Moved to nearkin.plain.encoding."""

from nearkin.plain.encoding import Encoder as Encoder
