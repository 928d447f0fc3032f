"""The paper's two schedules: from dense reward to sparse, and from easy starts to varied ones."""

from typing import Any, Self

import equinox as eqx
import numpy as np
from jax import Array

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env
from coterie.core.errors import UserError
from coterie.envs.check import extras_of
from coterie.methods.selfplay.options import LeagueOptions


class Curriculum(eqx.Module):
    """None for a schedule that is off."""

    alpha: Any
    stage: Any

    @classmethod
    def at(cls, clock: Clock, options: LeagueOptions) -> Self:
        return cls(
            None if options.anneal is None else 1 - clock.ramp(options.anneal),
            None if options.widen is None else clock.ramp(options.widen),
        )

    def reward(self, extras: dict[str, Array]) -> Array:
        """αD + (1 - α)S."""
        return self.alpha * extras["dense"] + (1 - self.alpha) * extras["sparse"]

    def row(self) -> Row:
        return {f"curriculum/{name}": value for name, value in trees.named_leaves(self).items()}


def has_reward_parts(env: Env) -> bool:
    found = extras_of(env)
    return all(name in found and found[name].shape == (2,) for name in ("dense", "sparse"))


def check_curriculum(options: LeagueOptions, env: Env, *, split_rewards: bool) -> None:
    if env.pooling_timetable(Clock(np.arange(1), 1, np.zeros(1))) is not None:
        raise UserError(
            "method.name=selfplay cannot follow this environment's own curriculum. "
            "Use method.name=solo."
        )
    if options.anneal is not None and not split_rewards:
        raise UserError(
            "method.anneal needs a game whose steps give `dense` and `sparse` rewards for both "
            "seats in their extras. Set it to null."
        )
    if options.widen is not None and type(env).staged is Env.staged:
        raise UserError("method.widen needs a game whose starts can widen. Set it to null.")
