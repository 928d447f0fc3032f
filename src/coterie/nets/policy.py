"""The learned policy: normaliser, network and head, which are saved and loaded as one."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.env import View
from coterie.core.policy import Policy
from coterie.core.spaces import ActionSpace, Space
from coterie.nets.heads import Head
from coterie.nets.layers import Network
from coterie.nets.normaliser import Normaliser

_LARGEST_INPUT = 10.0  # in standard deviations


class Encoder(eqx.Module):
    """Observations as network inputs. Its statistics move only through `updated`."""

    normaliser: Normaliser | None
    space: Space = eqx.field(static=True)

    @classmethod
    def create(cls, space: Space, *, normalise: bool) -> Self:
        return cls(Normaliser.identity(space.width) if normalise else None, space)

    def __call__(self, observation: Any) -> Array:
        inputs = self.space.features(observation)
        if self.normaliser is None:
            return inputs
        return jnp.clip(self.normaliser(inputs), -_LARGEST_INPUT, _LARGEST_INPUT)

    def updated(self, observations: Any, weight: Array) -> "Encoder":
        if self.normaliser is None:
            return self
        inputs = jax.vmap(self.space.features)(observations)
        return Encoder(self.normaliser.updated(inputs, weight), self.space)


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
            return memory, distribution.mode() if greedy else distribution.sample(key)
        return memory, jnp.where(greedy, distribution.mode(), distribution.sample(key))
