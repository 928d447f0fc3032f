"""The officers game and the N-matrix game, in which each mover owns one axis of a grid."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field, model_validator

from coterie.core.env import Role, View
from coterie.core.options import Count, Number, Seed, Whole
from coterie.core.spaces import Box, Composite, Discrete
from coterie.envs import drawing
from coterie.envs.mechanisms.game import Payoffs, PlannerGame, Play, shown

MOST_PAYOFFS = 2**24
_MOVES = Discrete(3)  # stay, add one, subtract one


class GridGame(PlannerGame):
    """A position is a vector of whole numbers, and payoffs are read after the move."""

    seed: Seed = 0
    """Names the game: its payoff tables are drawn from this."""
    env_width: Annotated[Count, Field(ge=2, le=1000)] = 5
    """Cells along each axis."""
    time_limit: Count | None = 10_000
    """Steps after which an episode is truncated."""

    @property
    @abstractmethod
    def sides(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def payoffs(self) -> np.ndarray:
        """`[the planner and then each agent, cell...]`"""

    def position(self, number: Array) -> Array:
        return jnp.int32(jnp.stack(jnp.unravel_index(number, self.sides)))

    def number(self, state: Play) -> Array:
        return _flat(state.position, self.sides)

    def stepped(self, cell: Array, actions: Array) -> Array:
        return jnp.clip(cell + (actions == 1) - (actions == 2), 0, self.env_width - 1)

    def paid(self, cell: Array) -> Array:
        table = np.float32(self.payoffs.reshape(len(self.payoffs), -1).T)
        return jnp.asarray(table).at[_flat(cell, self.payoffs.shape[1:])].get(mode="clip")

    def render(self, state: Play) -> np.ndarray:
        """The planner's payoffs over the first two agents' axes, where the others now stand."""
        cell = state.position[: self.payoffs.ndim - 1]
        table = self.payoffs[0]
        return drawing.heat((table[(..., *cell[2:])] - table.min()) / np.ptp(table), cell[:2])


class Officers(GridGame):
    """Two agents walk a table of payoffs, while a planner hires officers to raise its own."""

    max_officers: Annotated[Whole, Field(ge=0, le=1000)] = 12
    """The most that the planner can hold. With 0 it has no say."""
    officer_weight: Number = 1.5
    """What a full force multiplies the planner's payoff by, less 1."""

    planner_is_averse = True

    @property
    def sides(self) -> tuple[int, ...]:
        return self.env_width, self.env_width, self.max_officers + 1

    @cached_property
    def payoffs(self) -> np.ndarray:
        return np.random.RandomState(self.seed).uniform(size=(3, *self.sides[:2]))

    @property
    def plain_roles(self) -> tuple[Role, Role]:
        cells = Discrete(self.env_width**2)
        planner = Role(Composite([cells, Discrete(self.max_officers + 1)]), Discrete(5))
        return Role(cells, _MOVES, 2), planner

    @property
    def starts(self) -> np.ndarray:
        return np.tile(np.arange(self.sides[2]) == 0, self.env_width**2) / self.env_width**2

    def adaptation_tests(self) -> dict[str, tuple[str, list[float]]]:
        return {"spite": ("perturb", [level / 10 for level in range(7)])}

    def first_position(self, key: Array) -> Array:
        return jnp.append(jax.random.randint(key, (2,), 0, self.env_width), 0)

    def views(self, position: Array) -> tuple[View, View]:
        cell = _flat(position[:2], self.sides[:2])
        return shown(cell, 2), shown((cell, position[2]), 1)

    def move(self, position: Array, agents: Array, planner: Array) -> tuple[Array, Payoffs]:
        cell = self.stepped(position[:2], agents)
        officers = jnp.clip(position[2] + planner - 2, 0, self.max_officers)
        paid, force = self.paid(cell), officers / max(self.max_officers, 1)
        earned = paid[0] * (1 + self.officer_weight * force) - force**2
        return jnp.append(cell, officers), Payoffs(paid[1:], earned, paid[0])

    def slipped(self, position: Array, agents: Array, key: Array) -> Array:
        slips = jax.random.uniform(key) < self.action_perturb
        return agents.at[0].set(jnp.where(slips, self._cruellest(position, agents[1]), agents[0]))

    def mishaps(self, values: Array) -> Array:
        if not self.action_perturb:
            return values
        positions = jax.vmap(self.position)(jnp.arange(values.shape[-1]))
        for_all = jax.vmap(jax.vmap(self._cruellest, (0, None)), (None, 0))
        cruellest = for_all(positions, jnp.arange(3))[None, :, None]
        return values + self.action_perturb * (jnp.take_along_axis(values, cruellest, 0) - values)

    def _cruellest(self, position: Array, other: Array) -> Array:
        """Agent 0's action that is worst for the planner."""

        def planner_gets(own: Array) -> Array:
            return self.paid(self.stepped(position[:2], jnp.stack([own, other])))[0]

        return jnp.int32(jnp.argmin(jax.vmap(planner_gets)(jnp.arange(3))))


class NMatrix(GridGame):
    """Agents and a planner each move along one axis of a table of random payoffs."""

    num_players: Annotated[Count, Field(le=20)] = 3
    """Agents, besides the planner."""
    planner_sees_cell: bool = False
    """Show the planner the cell's number, not coordinates, so that its policy can be a table."""

    spite_displaces = True

    @model_validator(mode="after")
    def _tables_fit(self) -> Self:
        if len(self.sides) * self.env_width ** len(self.sides) > MOST_PAYOFFS:
            raise ValueError(
                f"the tables would hold more than {MOST_PAYOFFS:,} payoffs, the limit. "
                "Lower env_width or num_players"
            )
        return self

    @property
    def sides(self) -> tuple[int, ...]:
        return (self.env_width,) * (self.num_players + 1)

    @cached_property
    def payoffs(self) -> np.ndarray:
        return np.random.RandomState(self.seed).normal(size=(len(self.sides), *self.sides))

    @property
    def plain_roles(self) -> tuple[Role, Role]:
        cell = Box(0, self.env_width - 1, (len(self.sides),))
        number = Discrete(self.env_width ** len(self.sides))
        return Role(cell, _MOVES, self.num_players), Role(
            number if self.planner_sees_cell else cell, _MOVES
        )

    @property
    def starts(self) -> np.ndarray:
        return np.full(cells := self.env_width ** len(self.sides), 1 / cells)

    def first_position(self, key: Array) -> Array:
        return jax.random.randint(key, (len(self.sides),), 0, self.env_width)

    def views(self, position: Array) -> tuple[View, View]:
        cell = jnp.float32(position)
        planners = _flat(position, self.sides) if self.planner_sees_cell else cell
        return shown(cell, self.num_players), shown(planners, 1)

    def move(self, position: Array, agents: Array, planner: Array) -> tuple[Array, Payoffs]:
        cell = self.stepped(position, jnp.append(agents, planner))
        paid = self.paid(cell)
        return cell, Payoffs(paid[1:], paid[0], paid[0])


def _flat(cell: Array, sides: tuple[int, ...]) -> Array:
    return jnp.ravel_multi_index(tuple(cell), sides, mode="clip")
