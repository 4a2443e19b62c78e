"""Moved to nearkin.plain.donors."""

from typing import Any

from nearkin.plain import donors
from nearkin.table import Schema


def Donors(index: Any, fields: Any) -> Any:
    return donors.Donors(index, Schema(fields))
