"""The learned policy: normaliser, network and head, which are saved and loaded as one."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.env import View
from coterie.core.layout import Split
from coterie.core.policy import Policy
from coterie.core.spaces import ActionSpace, Space
from coterie.nets.heads import Head
from coterie.nets.layers import Network
from coterie.nets.normaliser import Normaliser, statistics


class Encoder(eqx.Module):
    """Observations as network inputs. Its statistics move only through `updated`."""

    normaliser: Normaliser | None
    space: Space = eqx.field(static=True)
    clip: float = eqx.field(static=True, default=10.0)  # in standard deviations
    least_spread: float = eqx.field(static=True, default=0.0)
    by_index: bool = eqx.field(static=True, default=False)  # in place of a long one-hot vector

    def __call__(self, observation: Any) -> Array:
        return self.standardised(self.features(observation))

    def features(self, observation: Any) -> Array:
        return jnp.int32(observation)[None] if self.by_index else self.space.features(observation)

    def standardised(self, features: Array) -> Array:
        if self.normaliser is None:
            return features
        spread = jnp.maximum(self.normaliser.spread, self.least_spread)
        return jnp.clip((features - self.normaliser.mean) / spread, -self.clip, self.clip)

    def updated(
        self, features: Array, weight: Array, spread_over: Split | None = None
    ) -> "Encoder":
        if self.normaliser is None:
            return self
        fresh = statistics(features, weight, spread_over)
        return trees.replace(self, normaliser=self.normaliser.merged(fresh))


class ActorNetwork(eqx.Module):
    """The part of a policy that gradients move."""

    network: Network
    head: Head

    def __call__(self, inputs: Array, mask: Array | None = None) -> Any:
        """The action distribution of a network without memory."""
        return self.decide(self.network.embed(inputs), mask)

    def decide(self, features: Array, mask: Array | None) -> Any:
        return self.head(self.network.output(features), features, mask)


class NetworkPolicy(Policy):
    encoder: Encoder
    actor: ActorNetwork
    action_space: ActionSpace = eqx.field(static=True)

    def blank_memory(self) -> Any:
        return self.actor.network.blank_memory()

    def act(
        self, memory: Any, view: View, *, key: Array, greedy: Array | bool = False
    ) -> tuple[Any, Array]:
        observation = view.observation
        if memory is not None:  # what an inactive slot holds must not be remembered
            observation = trees.select(view.active, observation, trees.zeros_like(observation))
        memory, features = self.actor.network.recall(memory, self.encoder(observation))
        distribution = self.actor.decide(features, view.mask)
        if isinstance(greedy, bool):
            action = distribution.mode() if greedy else distribution.sample(key)
        else:
            action = jnp.where(greedy, distribution.mode(), distribution.sample(key))
        return memory, self.encoder.space.world_action(observation, action)
