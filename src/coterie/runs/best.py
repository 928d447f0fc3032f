"""Each member's best weights so far, for each seed."""

from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import numpy as np

from coterie.analysis.history import Row
from coterie.methods.team import Team


class Best(eqx.Module):
    teams: tuple[Team, ...]
    returns: np.ndarray  # [seeds, members]

    @classmethod
    def before_any_evaluation(cls, teams: tuple[Team, ...]) -> Self:
        seeds, members = (
            jax.tree.leaves(teams)[0].shape[0],
            sum(len(team.members) for team in teams),
        )
        return cls(teams, np.full((seeds, members), -np.inf))

    def updated(
        self, teams: Sequence[Team], results: Sequence[Row], promoted: Sequence[bool] = ()
    ) -> "Best":
        """By the higher return, unless `promoted` says for each seed."""
        returns = np.array([result["returns"] for result in results], float)
        returns = np.nan_to_num(returns, nan=-np.inf)  # a member without any score keeps its latest
        better = np.array(promoted)[:, None] if promoted else returns >= self.returns

        def merged(new: Team, old: Team) -> Team:
            wins = better[:, list(new.members)]
            return jax.tree.map(
                lambda a, b: np.where(wins[(..., *[None] * (a.ndim - 2))], a, b), new, old
            )

        return Best(tuple(map(merged, teams, self.teams)), np.where(better, returns, self.returns))
