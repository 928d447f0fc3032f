"""The one call through which learned, frozen and scripted policies all act."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from coterie.core.env import Script, View
from coterie.core.spaces import ActionSpace, Discrete, MultiDiscrete


class Policy(eqx.Module):
    """Acts for one agent. Callers add batch axes with `vmap`."""

    @abstractmethod
    def act(
        self, memory: Any, view: View, *, key: Array, greedy: Array | bool = False
    ) -> tuple[Any, Array]:
        """The next memory, and an action in the environment's units."""

    def blank_memory(self) -> Any:
        """The memory at the start of an episode: zeros, or None for a policy without any."""
        return None


class ScriptedPolicy(Policy):
    """A function of observation and key. An action that is not allowed becomes a random one."""

    script: Script = eqx.field(static=True)
    space: ActionSpace = eqx.field(static=True)

    def act(
        self, memory: Any, view: View, *, key: Array, greedy: Array | bool = False
    ) -> tuple[Any, Array]:
        action = jnp.asarray(self.script(view.observation, key), self.space.template().dtype)
        if isinstance(self.space, Discrete | MultiDiscrete):
            legal = self.space.contains(action)
            if view.mask is not None:
                legal &= jnp.all(view.mask | (self.space.features(action) == 0))
            action = jnp.where(legal, action, self.space.sample(key, view.mask))
        return memory, action


class RandomPolicy(Policy):
    space: ActionSpace = eqx.field(static=True)

    def act(
        self, memory: Any, view: View, *, key: Array, greedy: Array | bool = False
    ) -> tuple[Any, Array]:
        return memory, self.space.sample(key, view.mask)


class Slack(Policy):
    """Another policy; or where `limp` the zero action, and where `wild` a random one."""

    policy: Policy
    limp: Array
    wild: Array
    space: ActionSpace = eqx.field(static=True)

    def blank_memory(self) -> Any:
        return self.policy.blank_memory()

    def act(
        self, memory: Any, view: View, *, key: Array, greedy: Array | bool = False
    ) -> tuple[Any, Array]:
        memory, action = self.policy.act(memory, view, key=key, greedy=greedy)
        action = jnp.where(self.wild, self.space.sample(key, view.mask), action)
        return memory, jnp.where(self.limp, self.space.first(view.mask), action)
