"""One seed's skills on disk, under the names that the original's users know."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from coterie.analysis.archive import elites
from coterie.analysis.history import Row, known_mean
from coterie.core.files import as_csv, atomically, write_text
from coterie.methods.diverse import objective
from coterie.methods.diverse.options import DiverseOptions
from coterie.methods.team import Team

_LOSSES = {
    "actor_loss": "loss/actor",
    "critic_loss": "loss/critic",
    "critic_norm_gradient": "loss/gradient",
    "alpha_loss": "loss/temperature",
}


def write_archive(
    folder: Path, history: Sequence[Row], centroids: np.ndarray, team_at: Callable[[int], Team]
) -> None:
    held = elites(history)
    fitnesses, descriptors = np.full(len(centroids), -np.inf), np.zeros_like(centroids)
    for cell, elite in held.items():
        fitnesses[cell], descriptors[cell] = elite.fitness, elite.descriptor
    arrays = {"centroids": centroids, "fitnesses": fitnesses, "descriptors": descriptors}
    for name, array in arrays.items():
        with atomically(folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
            np.save(file, array)

    def flat(step: int) -> np.ndarray:
        leaves = jax.tree.leaves(team_at(step).networks.policy)
        return np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves])

    evaluated = [row["step"] for row in history if "eval/return" in row]
    shape = (len(centroids), flat(evaluated[-1]).shape[1])
    with atomically(folder / "genotypes.npy") as scratch, scratch.open("wb") as file:
        header: Any = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start, row_bytes = file.tell(), 4 * shape[1]
        file.truncate(start + len(centroids) * row_bytes)  # empty cells take no space on disk
        for step in {elite.step for elite in held.values()}:
            weights = flat(step).astype("<f4")
            for cell in (cell for cell, elite in held.items() if elite.step == step):
                file.seek(start + cell * row_bytes)
                file.write(weights[held[cell].member])


def write_log(
    folder: Path, history: Sequence[Row], seconds: Sequence[float], options: DiverseOptions
) -> None:
    """A line for each evaluation. `seconds` is the run's age at each."""
    ends = [index for index, row in enumerate(history) if "eval/return" in row]
    periods = (history[start + 1 : end + 1] for start, end in zip([-1, *ends], ends, strict=False))
    times = np.diff(seconds, prepend=0.0)
    lines = [_line(period, time, options) for period, time in zip(periods, times, strict=True)]
    write_text(folder / "log.csv", as_csv([list(lines[0]), *(list(x.values()) for x in lines)]))


def _line(period: Sequence[Row], seconds: float, options: DiverseOptions) -> Row:
    row = {key: np.array(value, float) for key, value in period[-1].items()}
    offsets, distances = objective.neighbours(row["mean_features"])
    pushes = objective.direction(options.reward, offsets, distances, options.rest_distance)
    diversity = row["eval/lengths"] * np.sum(row["eval/descriptors"] * np.asarray(pushes), 1)
    by_skill = {
        "return_no_diversity": row["eval/returns"],
        "return_diversity": diversity,
        "min_avg_sfs_dists": np.asarray(distances),
        "lagrange_param": row["logits"],
        "avg_reward": row["values"],
        "min_desc_dists": row["eval/nearest_distances"],
    }
    scores = ("qd_score", "coverage", "max_fitness", "mean_fitness", "worst_ratio", "mean_distance")
    bars = objective.multiplier_loss(row["logits"], row["values"], options.optimality_ratio)
    return {
        "iteration": period[-1]["iteration"],
        "step": period[-1]["step"],
        **{name: period[-1].get(f"eval/{name}") for name in (*scores, "return")},
        "return_diversity": diversity.mean(),
        **{name: known_mean([x[key] for x in period]).item() for name, key in _LOSSES.items()},
        "lagrange_loss": float(bars),
        "time": seconds,
        **{
            f"{name}_{skill}": values[skill]
            for skill in range(options.skills)
            for name, values in by_skill.items()
        },
    }
