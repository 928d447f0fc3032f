"""A passive archive: the best policy ever evaluated in each cell of descriptor space.

The cells are a centroidal Voronoi tessellation (Vassiliades et al., 2018). An archive is read
from a run's log, so it has no state of its own to save.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coterie.analysis.history import Row

MOST_DIMENSIONS = 64
_LLOYD_STEPS, _MOST_TREE_DIMENSIONS = 30, 6


@dataclass(frozen=True)
class Elite:
    fitness: float
    descriptor: list[float]
    step: int
    member: int


def centroids(bounds: np.ndarray, cells: int, samples: int) -> np.ndarray:
    """By k-means on uniform points, which the bounds of each axis only stretch."""
    low, high = bounds.T
    return low + (high - low) * _unit_centroids(len(bounds), cells, samples)


def cells_of(descriptors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The nearest centre to each, within the bounds or not."""
    from scipy.cluster.vq import vq  # slow to import
    from scipy.spatial import KDTree

    if centres.shape[1] <= _MOST_TREE_DIMENSIONS:
        return KDTree(centres).query(descriptors)[1]
    return vq(descriptors, centres)[0]


def elites(history: Iterable[Row]) -> dict[int, Elite]:
    """By cell. A policy takes a cell only with a strictly higher return than its holder."""
    held: dict[int, Elite] = {}
    for row in history:
        for member, cell in enumerate(row.get("eval/cells", ())):
            fitness = row["eval/returns"][member]
            if cell is not None and (cell not in held or fitness > held[cell].fitness):
                held[cell] = Elite(fitness, row["eval/descriptors"][member], row["step"], member)
    return held


def archive_scores(held: dict[int, Elite], cells: int) -> Row:
    fitnesses = [elite.fitness for elite in held.values()]
    return {
        "coverage": 100 * len(held) / cells,
        "qd_score": float(sum(fitnesses)),
        "max_fitness": max(fitnesses, default=None),
        "mean_fitness": sum(fitnesses) / len(held) if held else None,
    }


@functools.cache
def _unit_centroids(dimensions: int, cells: int, samples: int) -> np.ndarray:
    generator = np.random.default_rng(0)
    points = generator.random((samples, dimensions))
    centres = _spread_out(points, cells, generator)
    for _ in range(_LLOYD_STEPS):
        nearest = cells_of(points, centres)
        counts = np.bincount(nearest, minlength=cells)[:, None]
        sums = np.stack([np.bincount(nearest, column, cells) for column in points.T], 1)
        centres = np.where(counts > 0, sums / np.maximum(counts, 1), centres)
    return centres


def _spread_out(points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """k-means++ (Arthur and Vassilvitskii, 2007). SciPy's takes a minute at these sizes."""
    chosen, norms = [points[0]], np.sum(points**2, 1)
    gaps = np.full(len(points), np.inf)
    for draw in generator.random(count - 1):
        gaps = np.minimum(gaps, np.abs(norms - 2 * (points @ chosen[-1]) + chosen[-1] @ chosen[-1]))
        totals = np.cumsum(gaps)
        chosen.append(points[np.searchsorted(totals, draw * totals[-1])])
    return np.array(chosen)
