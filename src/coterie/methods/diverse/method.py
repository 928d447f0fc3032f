"""The `diverse` method: building a set of skills, and judging it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.analysis import archive
from coterie.analysis.history import Row
from coterie.analysis.pictures import Picture
from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.core.layout import Split
from coterie.core.policy import Policy
from coterie.learners.sac import SAC
from coterie.methods.apart import Apart
from coterie.methods.base import (
    GAUGED,
    LoadMember,
    alone,
    lone_role,
    play_episodes,
    side_by_side,
)
from coterie.methods.diverse import objective, records
from coterie.methods.diverse.features import find_bounds, find_features, is_lost
from coterie.methods.diverse.options import DiverseOptions
from coterie.methods.diverse.pictures import skill_pictures
from coterie.methods.diverse.trainer import DiverseTrainer
from coterie.methods.team import Team


class Diverse(DiverseOptions, Apart):
    """Skills that behave as differently as they can, while each stays near the best return."""

    scores: ClassVar[tuple[str, ...]] = (
        "return",
        "worst_ratio",
        "mean_distance",
        "coverage",
        "qd_score",
    )
    usual_evaluation: ClassVar[dict[str, Any]] = {"episodes": 6}
    learns_with = SAC
    repertoire = True

    def prepared(self, env: Env, load_member: LoadMember) -> Env:
        lone_role(env, "diverse")
        return env.instrumented()

    def trainer(self, env: Env, learner: SAC, load_member: LoadMember) -> DiverseTrainer:
        learner.check(env, lone_role(env, "diverse")[1])
        features = find_features(self, env)
        find_bounds(self, env, features.size)  # which refuses any that do not fit
        if self.bounds and self.cells and features.size > archive.MOST_DIMENSIONS:
            raise UserError(
                f"method.bounds: an archive spans at most {archive.MOST_DIMENSIONS} features, "
                f"not {features.size}. Drop the bounds, or choose fewer features."
            )
        return DiverseTrainer(self, env, learner, features)

    def usual_learner(self, env: Env) -> str:
        return "sac"

    def evaluate(
        self, env: Env, teams: Sequence[Team], episodes: Split, key: Array, *, greedy: bool
    ) -> dict[str, Array]:
        """All skills play the same episodes."""
        features = None if is_lost(self) else find_features(self, env)

        def play(policy: Policy, key: Array) -> tuple[Array, Array, Array, Any]:
            return play_episodes(env, alone(policy, greedy=greedy), episodes, key, features)

        each, lengths, failed, figures = side_by_side(play, teams[0].networks.policy, key)
        each = jnp.where(failed, jnp.nan, each[..., 0])
        returns = jnp.nanmean(each, 1)
        result = {
            "return": returns.mean(),
            "returns": returns,
            "lengths": jnp.mean(lengths, 1, where=~failed),
            "failed_episodes": failed.sum(),
            "worst_ratio": objective.ratio(returns[min(1, self.skills - 1) :].min(), returns[0]),
            "each_return": each,
        }
        if features:
            descriptors = jnp.mean(
                figures[GAUGED] / lengths[..., None], 1, where=~failed[..., None]
            )
            distances = objective.neighbours(descriptors)[1]
            result |= {
                "descriptors": descriptors,
                "nearest_distances": distances,
                "mean_distance": distances.mean(),
            }
        return result

    def centroids(self, env: Env, size: int) -> np.ndarray | None:
        """Of the archive's cells for this many features, if there is one."""
        bounds = find_bounds(self, env, size)
        if bounds is None or not self.cells or len(bounds) > archive.MOST_DIMENSIONS:
            return None
        return archive.centroids(bounds, self.cells, self.cell_samples)

    def review(self, env: Env, history: Sequence[Row], result: Row) -> Row:
        descriptors, returns = (np.array(result[key], float) for key in ("descriptors", "returns"))
        known = np.isfinite(descriptors).all(1) & np.isfinite(returns)
        if (~known & np.isfinite(returns)).any():
            raise UserError("method.features gave a number that is not finite. Mend the function.")
        if (centres := self.centroids(env, descriptors.shape[1])) is None:
            return {}
        found = archive.cells_of(np.nan_to_num(descriptors), centres)
        cells = [int(cell) if real else None for cell, real in zip(found, known, strict=True)]
        newest = {f"eval/{key}": value for key, value in (result | {"cells": cells}).items()}
        held = archive.elites([*history, {"step": 0, **newest}])
        return {"cells": cells, **archive.archive_scores(held, self.cells)}

    def conclude(self, history: Sequence[Row]) -> Row:
        last = next((row for row in reversed(history) if "eval/return" in row), {})
        return {key: last.get(f"eval/{key}") for key in ("coverage", "qd_score")}

    def write_files(
        self,
        folder: Path,
        env: Env,
        history: Sequence[Row],
        seconds: Sequence[float],
        team_at: Callable[[int], Team],
    ) -> None:
        records.write_log(folder, history, seconds, self)
        if (centroids := self.centroids(env, find_features(self, env).size)) is not None:
            records.write_archive(folder, history, centroids, team_at)

    def pictures(self, histories: Sequence[Sequence[Row]]) -> list[Picture]:
        return skill_pictures(self, histories)
