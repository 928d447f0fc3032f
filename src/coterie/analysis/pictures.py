"""What a method wants drawn. The report does the drawing, so methods need no plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curve:
    label: str
    steps: np.ndarray
    values: np.ndarray  # [seeds, steps]; NaN where there is none


@dataclass(frozen=True)
class Curves:
    """Each curve's mean over seeds, with its interval."""

    title: str
    unit: str
    curves: Sequence[Curve]
    compressed: bool = False  # logarithmic beyond ±1, so that small values show beside large ones


@dataclass(frozen=True)
class Shares:
    """A table of values from 0 to 1, as a heat map."""

    title: str
    row_title: str
    column_title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray


Picture = Curves | Shares
