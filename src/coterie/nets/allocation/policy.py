"""A policy in three stages, so that training repeats only what its gradient needs."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from coterie.core import trees
from coterie.core.env import Role, View
from coterie.core.policy import Policy
from coterie.core.rollout import anywhere
from coterie.core.spaces import ActionSpace
from coterie.nets.allocation.sight import unpacked
from coterie.nets.distributions import Categorical
from coterie.nets.policy import Encoder

LARGEST_LOGIT = 10.0


class Scorer(eqx.Module):
    @abstractmethod
    def encode(self, first: Any) -> Any:
        """What is worked out once, from an episode's first observation."""

    @abstractmethod
    def digest(self, observation: Any, mask: Array) -> Any:
        """One decision's inputs. It uses no weights."""

    @abstractmethod
    def scores(self, encoded: Any, digest: Any, mask: Array) -> Array:
        """One for each action, before the tanh that bounds them."""

    def choice(self, encoded: Any, digest: Any, mask: Array) -> Categorical:
        return Categorical(LARGEST_LOGIT * jnp.tanh(self.scores(encoded, digest, mask)), mask)


class DispatchPolicy(Policy):
    """Its weights serve any number of tasks and robots; `resized` changes the spaces alone."""

    actor: Scorer
    encoder: Encoder
    action_space: ActionSpace = eqx.field(static=True)

    def resized(self, role: Role) -> "DispatchPolicy":
        return DispatchPolicy(self.actor, Encoder(None, role.observation), role.action)

    def blank_memory(self) -> Any:
        encoded = eqx.filter_eval_shape(self.actor.encode, self.encoder.space.zeros())
        return jnp.array(False), trees.zeros_like(encoded)

    def act(
        self, memory: Any, view: View, *, key: Array, greedy: Array | bool = False
    ) -> tuple[Any, Array]:
        (begun, encoded), observation = memory, view.observation
        mask = jnp.ones(self.action_space.width, bool) if view.mask is None else view.mask
        tasks, robots = unpacked(observation)
        begun &= jnp.any(tasks.unmet[:, 1:] != tasks.requires[:, 1:]) | robots.retired.any()
        encoded = lax.cond(
            anywhere(~begun),
            lambda: trees.select(begun, encoded, self.actor.encode(observation)),
            lambda: encoded,
        )
        choice = self.actor.choice(encoded, self.actor.digest(observation, mask), mask)
        return (jnp.array(True), encoded), jnp.where(greedy, choice.mode(), choice.sample(key))
