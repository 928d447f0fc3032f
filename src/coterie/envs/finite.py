"""Games with few enough states to list, which can therefore be audited exactly."""

import inspect
import math
from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import Env, Step
from coterie.core.errors import UserError


class Tables(eqx.Module):
    """A game by `[the action of each player..., state]`. Players are in the order of the roles."""

    rewards: Array  # [players, ...]
    after: Array  # the next state; the number of states, where the game ends
    starts: Array  # [states]: the chance of each


class FiniteGame(Env):
    """Every action is `Discrete`, and the only chance after the start is in `mishaps`."""

    def __init_subclass__(cls, **settings: Any) -> None:
        """The contract uses many plain words, and an option of the same name would hide one."""
        super().__init_subclass__(**settings)
        for name in inspect.get_annotations(cls):
            inherited = inspect.getattr_static(cls.__mro__[1], name, None)
            if isinstance(inherited, property) or inspect.isfunction(inherited):
                raise UserError(f"{cls.__name__}.{name}: games use that name. Rename the option.")

    @property
    @abstractmethod
    def starts(self) -> np.ndarray:
        """The chance of starting in each state."""

    @abstractmethod
    def state(self, number: Array) -> Any: ...

    @abstractmethod
    def number(self, state: Any) -> Array: ...

    @abstractmethod
    def outcome(self, state: Any, actions: dict[str, Array]) -> tuple[Any, Step]:
        """A step in which all actions are carried out as given."""

    @property
    def longest(self) -> int | None:
        """The most steps in an episode. None where these options make the game not finite."""
        return self.time_limit

    def mishaps(self, values: Array) -> Array:
        """From `[actions carried out..., state]`, what the same actions are worth as intentions."""
        return values

    @property
    def choices(self) -> tuple[int, ...]:
        return tuple(role.action.width for role in self.roles.values() for _ in range(role.agents))

    @property
    def effort(self) -> float:
        """Entries that dynamic programming reads, for one player."""
        return math.prod(self.choices) * len(self.starts) * (self.longest or math.inf)

    def tabulated(self) -> Tables:
        states, ends = len(self.starts), np.cumsum([role.agents for role in self.roles.values()])

        def entry(index: Array) -> tuple[Array, Array]:
            *joint, number = jnp.unravel_index(index, (*self.choices, states))
            actions = dict(zip(self.roles, jnp.split(jnp.stack(joint), ends[:-1]), strict=True))
            state, step = self.outcome(self.state(number), actions)
            over = jnp.concatenate(list(step.terminated.values())).all()
            rewards = jnp.concatenate([step.reward[name] for name in self.roles])
            return rewards, jnp.where(over, states, self.number(state))

        rewards, after = jax.vmap(entry)(jnp.arange(math.prod(self.choices) * states))
        shape = (*self.choices, states)
        return trees.settled(
            Tables(rewards.T.reshape(-1, *shape), after.reshape(shape), jnp.asarray(self.starts))
        )
