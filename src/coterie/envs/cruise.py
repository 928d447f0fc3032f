"""A task whose best set of diverse skills is known on paper."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core.env import SingleAgentEnv
from coterie.core.options import Count, Listed, Number
from coterie.core.spaces import Box
from coterie.envs import drawing

_PENALTY, _START_SPREAD = 0.4, 0.1


class Cruise(SingleAgentEnv):
    """A point steers its velocity u by u' = (u + a) / 2, and is paid 1 - 0.4 |u' - goal|².

    Skills that keep a share α of the best reward fill the disc of radius √((1 - α) / 0.4)
    around the goal.
    """

    goal: Annotated[tuple[Number, Number], Listed] = (0.3, 0.0)
    """The velocity that pays most."""
    time_limit: Count | None = 50
    """Steps after which an episode is truncated."""

    @property
    def observation_space(self) -> Box:
        return Box(shape=(2,))

    @property
    def action_space(self) -> Box:
        return Box(-1, 1, (2,))

    def reset(self, key: Array) -> Array:
        return jnp.array(self.goal) + _START_SPREAD * jax.random.uniform(key, (2,), minval=-1.0)

    def see(self, state: Array) -> Array:
        return state

    def move(self, state: Array, action: Array, draws: Any) -> tuple[Array, Array, bool]:
        velocity = (state + action) / 2
        return velocity, 1 - _PENALTY * jnp.sum((velocity - jnp.array(self.goal)) ** 2), False

    def extra_fields(self, state: Array) -> dict[str, Array]:
        return {"velocity": state}

    def feature_bounds(self) -> dict[str, Box]:
        return {"velocity": Box(-1, 1, (2,))}

    def render(self, state: np.ndarray) -> np.ndarray:
        return drawing.arrow(state, np.array(self.goal))
