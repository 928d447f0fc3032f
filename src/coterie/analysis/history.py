"""The rows of `metrics.jsonl`, and series read from them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]


def by_seed(rows: Iterable[Row]) -> list[list[Row]]:
    seeds: dict[int, list[Row]] = {}
    for row in rows:
        seeds.setdefault(row["seed"], []).append(row)
    return list(seeds.values())


def series(histories: Sequence[Sequence[Row]], key: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps that log `key`, and its values as `[seeds, steps, ...]` with NaN for null."""
    kept = [[row for row in rows if key in row] for rows in histories]
    shortest = min(len(rows) for rows in kept)  # a live run may be part-way through a step's rows
    values = np.array([[row[key] for row in rows[:shortest]] for rows in kept], float)
    return np.array([row["step"] for row in kept[0][:shortest]]), values


def known_mean(values: Any, axis: Any = None) -> np.ndarray:
    """The mean of what is not null or NaN; NaN if nothing is."""
    values = np.asarray(values, float)
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.sum(~np.isnan(values), axis)


def plain(value: Any) -> Any:
    """Arrays as lists, and what is not finite as None, ready for JSON."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not np.isfinite(value) else value
