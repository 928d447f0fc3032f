"""A user's JSON, read within limits."""

import json
import reprlib
from collections import Counter
from typing import Any

from coterie.core.errors import UserError

MOST_VALUES = 32_000_000  # as many numbers of three digits as the largest file holds
_MOST_BRACKETS, _MOST_TEXTS = 1_000_000, 2_000_000  # these take far more memory than numbers


def parse_json(data: bytes, source: str, most_values: int = MOST_VALUES) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            owner = f" in {reprlib.repr(found['name'])}" if "name" in found else ""
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(
                f"{source}: the key {reprlib.repr(key)} is a duplicate{owner}. Keep one."
            )
        return found

    _check_counts(data, source, most_values)
    try:
        return json.loads(data, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{source} is not valid JSON, at line {error.lineno}, column {error.colno}: "
            f"{error.msg}."
        ) from None
    except UnicodeError as error:
        raise UserError(f"{source} is not Unicode text ({error}). Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise UserError(
            f"{source} is nested too deep, or holds a number too long, to read."
        ) from None


def _check_counts(data: bytes, source: str, most_values: int) -> None:
    """Before parsing, after which a file may take thirty times its size."""
    for kind, count, most in (
        ("values", data.count(b","), most_values),
        ("lists and objects", data.count(b"[") + data.count(b"{"), _MOST_BRACKETS),
        ("names", data.count(b'"') // 2, _MOST_TEXTS),
    ):
        if count > most:
            raise UserError(f"{source} holds over {most:,} {kind}, the limit. Make it smaller.")
