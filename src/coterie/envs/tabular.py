"""Small zero-sum games whose equilibria are known."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field

from coterie.core import bouts
from coterie.core.env import Role, Step, View
from coterie.core.options import Count
from coterie.core.spaces import Discrete
from coterie.envs.finite import FiniteGame

OVER = -1  # in place of a next state


class TreeGame(FiniteGame):
    """Both players see the state and move at once. Only one history leads to each state."""

    seats: ClassVar[tuple[str, ...]]  # role names; a single one if the seats are alike

    @property
    @abstractmethod
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Seat 0's reward and the next state, by `[state, action, action]`. States only rise."""

    @property
    def roles(self) -> dict[str, Role]:
        states, *actions = self.tables[0].shape
        return {
            name: Role(Discrete(states), Discrete(count), 2 // len(self.seats))
            for name, count in zip(self.seats, actions, strict=False)
        }

    @property
    def starts(self) -> np.ndarray:
        return np.eye(1, len(self.tables[0]))[0]

    @property
    def longest(self) -> int:
        return min(len(self.starts), self.time_limit or len(self.starts))

    def state(self, number: Array) -> Array:
        return jnp.int32(number)

    def number(self, state: Array) -> Array:
        return state

    def reset(self, key: Array) -> Array:
        return jnp.int32(0)

    def observe(self, state: Array) -> dict[str, View]:
        return {
            name: View(jnp.full(role.agents, state), jnp.ones(role.agents, bool))
            for name, role in self.roles.items()
        }

    def transition(self, state: Array, actions: dict[str, Array], draws: Any) -> tuple[Array, Step]:
        return self.outcome(state, actions)

    def outcome(self, state: Array, actions: dict[str, Array]) -> tuple[Array, Step]:
        cell = (state, *bouts.by_seat(self, actions))
        reward, after = (jnp.asarray(table)[cell] for table in self.tables)
        over = after == OVER
        step = Step(bouts.by_role(self, [reward, -reward]), bouts.by_role(self, [over, over]))
        return jnp.where(over, state, after), step


class RockPaperScissors(TreeGame):
    """One throw of rock (0), paper (1) or scissors (2). The equilibrium is a third of each."""

    seats = ("player",)

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        payoffs = np.array([[[0, -1, 1], [1, 0, -1], [-1, 1, 0]]], np.float32)
        return payoffs, np.full(payoffs.shape, OVER, np.int32)


class Inspection(TreeGame):
    """A smuggler has to cross once, and an inspector can patrol once. Action 0 waits.

    In equilibrium each acts with probability 1 / (days left), and the inspector wins one bout
    in `days`.
    """

    days: Annotated[Count, Field(ge=2, le=100)] = 3
    """Days on which to cross or patrol."""

    seats = ("smuggler", "inspector")

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        # A patrol that finds nobody leaves the way open, unless it was the last day.
        payoffs = np.tile(np.array([[0, 1], [1, -1]], np.float32), (self.days, 1, 1))
        payoffs[-1, 0] = -1
        after = np.full(payoffs.shape, OVER, np.int32)
        after[:-1, 0, 0] = np.arange(1, self.days)
        return payoffs, after
