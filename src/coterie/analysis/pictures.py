"""What a method wants drawn. The report does the drawing, so methods need no plotting library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coterie.analysis.history import Row, series


@dataclass(frozen=True)
class Curve:
    label: str
    steps: np.ndarray
    values: np.ndarray  # [seeds, steps]; NaN where there is none
    guide: bool = False  # a target or a limit, drawn in black dashes


@dataclass(frozen=True)
class Curves:
    """Each curve's mean over seeds, with its interval."""

    title: str
    unit: str
    curves: Sequence[Curve]
    compressed: bool = False  # logarithmic beyond ±1, so that small values show beside large ones
    along: str = "steps"
    marked: bool = False  # a dot on each point


@dataclass(frozen=True)
class Shares:
    """A table of values from 0 to 1, as a heat map."""

    title: str
    row_title: str
    column_title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray


@dataclass(frozen=True)
class Points:
    title: str
    axes: tuple[str, str, str]  # across, up, and the colour
    values: np.ndarray  # [points, 3]
    numbered: bool = False


@dataclass(frozen=True)
class Clouds:
    """Groups of points, over lines along which the product of the two values is constant."""

    title: str
    across: str
    up: str
    groups: Mapping[str, np.ndarray]  # each [points, 2]


Picture = Curves | Shares | Points | Clouds


def curves(
    title: str, unit: str, histories: Sequence[Sequence[Row]], labels: dict[str, Any]
) -> list[Curves]:
    """One picture of the keys that were logged. A list of labels gives a curve for each entry."""
    found = []
    for key, label in labels.items():
        steps, values = series(histories, key)
        if steps.size and isinstance(label, str):
            found.append(Curve(label, steps, values.reshape(*values.shape[:2], -1).mean(2)))
        elif steps.size:
            found += [Curve(name, steps, values[..., i]) for i, name in enumerate(label)]
    return [Curves(title, unit, found)] if found else []


def on_an_axis(levels: Sequence[Any], name: str) -> tuple[np.ndarray, np.ndarray, str]:
    """The order of an option's levels, their places in that order, and the axis's label."""
    if all(isinstance(level, int | float) for level in levels):
        return np.argsort(levels), np.sort(np.array(levels, float)), name
    order = np.arange(len(levels))
    return order, order * 1.0, f"{name}, by its place among the levels"
