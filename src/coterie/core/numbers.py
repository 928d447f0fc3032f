"""Numbers as text for a person, alike in the terminal and in reports."""

from collections.abc import Mapping
from typing import Any


def interval_text(row: Mapping[str, Any], decimals: int = 2) -> str:
    """Of a row with `low` and `high`. One seed has none."""
    ends = () if row["low"] is None else (row["low"], row["high"])
    return " to ".join(f"{end:,.{decimals}f}" for end in ends)
