"""Room and Hallway, the grid worlds of Derstroff et al., "Peer Learning" (AAAI 2024)."""

from abc import abstractmethod
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from coterie.core.env import Script, SingleAgentEnv
from coterie.core.options import Count, Listed, Whole
from coterie.core.spaces import Box, Discrete
from coterie.envs import drawing

Side = Annotated[Whole, Field(ge=3, le=10_000)]

_STEP_COST = 0.001


class Place(eqx.Module):
    position: Array
    goal: Array


class Grid(SingleAgentEnv):
    """Action 2d adds 1 on axis d and 2d + 1 subtracts 1. Each step on the goal pays 1."""

    terminate_on_goal: bool = False
    """End the episode on reaching the goal."""

    @property
    @abstractmethod
    def sides(self) -> np.ndarray: ...

    def move(self, state: Place, action: Array, draws: Any) -> tuple[Place, Array, Array]:
        shift = (jnp.arange(len(self.sides)) == action // 2) * (1 - 2 * (action % 2))
        position = jnp.clip(state.position + shift, 0, self.sides - 1)
        arrived = jnp.all(position == state.goal)
        reward = jnp.where(arrived, 1.0, -_STEP_COST)
        return Place(position, state.goal), reward, arrived & self.terminate_on_goal

    def render(self, state: Place) -> np.ndarray:
        return drawing.grid(self.sides, state.position, state.goal)


class Room(Grid):
    """Walk from the middle of a room to a random cell of its border, and stay there."""

    size: Side = 11
    """Cells along each axis."""
    axes: Annotated[Count, Field(le=16)] = 2
    """Dimensions of the room."""
    time_limit: Count | None = 50
    """Steps after which an episode is truncated."""

    @property
    def sides(self) -> np.ndarray:
        return np.full(self.axes, self.size)

    @property
    def observation_space(self) -> Box:
        return Box(0, 1, (2 * self.axes,))

    @property
    def action_space(self) -> Discrete:
        return Discrete(2 * self.axes)

    def reset(self, key: Array) -> Place:
        # Border cells are classed by the first axis on which they touch a wall.
        class_sizes = ((self.size - 2) / self.size) ** np.arange(self.axes)
        draws = jax.random.uniform(key, (self.axes + 1,))
        wall_axis = jnp.sum(draws[-1] >= np.cumsum(class_sizes)[:-1] / class_sizes.sum())
        axis, draws = jnp.arange(self.axes), draws[:-1]
        inside, anywhere = 1 + jnp.int32(draws * (self.size - 2)), jnp.int32(draws * self.size)
        wall = (draws < 0.5) * (self.size - 1)
        goal = jnp.where(axis < wall_axis, inside, jnp.where(axis == wall_axis, wall, anywhere))
        return Place(jnp.asarray(self.sides // 2), goal)

    def see(self, state: Place) -> Array:
        return jnp.concatenate([state.position, state.goal]) / (self.size - 1)

    def scripts(self) -> dict[str, Script]:
        return {"expert": self._expert, "adversary": self._adversary}

    def _expert(self, observation: Array, key: Array) -> Array:
        position, goal = jnp.split(observation, 2)
        return self._walk(self._cell(position), self._cell(goal), key)

    def _adversary(self, observation: Array, key: Array) -> Array:
        position, goal = jnp.split(observation, 2)
        far_corner = jnp.where(2 * self._cell(goal) > self.size - 1, 0, self.size - 1)
        return self._walk(self._cell(position), far_corner, key)

    def _walk(self, position: Array, goal: Array, key: Array) -> Array:
        """A random move that shortens the way; on the goal, a push into its wall."""
        closer = jnp.stack([goal > position, goal < position], 1).ravel()
        off_centre = 2 * goal - (self.size - 1)
        axis = jnp.argmax(jnp.abs(off_centre))
        push = 2 * axis + (off_centre[axis] < 0)
        return jnp.where(closer.any(), self.action_space.sample(key, closer), push)

    def _cell(self, scaled: Array) -> Array:
        return jnp.round(scaled * (self.size - 1)).astype(jnp.int32)


class Hallway(Grid):
    """Walk to the far end of a hallway, and stay there."""

    size: Annotated[tuple[Side, ...], Field(min_length=1, max_length=16), Listed] = (17,)
    """Cells along each axis."""
    actions: Annotated[Count, Field(ge=2, le=1000)] | None = None
    """Number of actions, by default two for each axis. Any further ones do nothing."""
    time_limit: Count | None = 200
    """Steps after which an episode is truncated."""

    @property
    def sides(self) -> np.ndarray:
        return np.array(self.size)

    @property
    def observation_space(self) -> Box:
        return Box(0, 1, (len(self.size),))

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.actions or 2 * len(self.size))

    def reset(self, key: Array) -> Place:
        length, middle = self.size[0], jnp.asarray(self.sides // 2)
        return Place(middle.at[0].set(max(length // 2 - 2, 0)), middle.at[0].set(length - 1))

    def see(self, state: Place) -> Array:
        return state.position / (self.sides - 1)

    def scripts(self) -> dict[str, Script]:
        return {"expert": lambda *_: jnp.array(0), "adversary": lambda *_: jnp.array(1)}
