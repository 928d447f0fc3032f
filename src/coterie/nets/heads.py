"""Heads turn a network's output into a distribution over actions."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from coterie.core.spaces import Box, Discrete, MultiDiscrete, allowed
from coterie.nets.distributions import Categorical, Certain, Gaussian, Jittered, Squashed


def _bounded(log_std: Array) -> Array:
    return jnp.clip(log_std, -20.0, 2.0)


class Head(eqx.Module):
    @abstractmethod
    def __call__(self, output: Array, features: Array, mask: Array | None) -> Any:
        """The distribution, given the network's output and its last hidden layer."""


class CategoricalHead(Head):
    space: Discrete | MultiDiscrete = eqx.field(static=True)

    def __call__(self, output: Array, features: Array, mask: Array | None) -> Categorical:
        if isinstance(self.space, MultiDiscrete):
            return Categorical(self.space.as_rows(output, 0.0), self.space.allowed_rows(mask))
        return Categorical(output, None if mask is None else allowed(mask))


class GaussianHead(Head):
    log_std: Array  # in the action's shape; the same in every state

    def __call__(self, output: Array, features: Array, mask: Array | None) -> Gaussian:
        return Gaussian(output.reshape(self.log_std.shape), _bounded(self.log_std))


class SquashedHead(Head):
    space: Box = eqx.field(static=True)

    def __call__(self, output: Array, features: Array, mask: Array | None) -> Squashed:
        mean, log_std = jnp.split(output, 2)
        return Squashed(mean, _bounded(log_std), self.space)


class StateDependentHead(Head):
    log_std: Array  # [features, actions]
    space: Box = eqx.field(static=True)

    def __call__(self, output: Array, features: Array, mask: Array | None) -> Squashed:
        return Squashed(jnp.clip(output, -2.0, 2.0), _bounded(self.log_std), self.space, features)


class DeterministicHead(Head):
    noise: float = eqx.field(static=True)
    space: Box = eqx.field(static=True)

    def __call__(self, output: Array, features: Array, mask: Array | None) -> Jittered:
        return Jittered(jnp.tanh(output), self.noise, self.space)


class GreedyHead(Head):
    """The best allowed action of a network of action values."""

    def __call__(self, output: Array, features: Array, mask: Array | None) -> Certain:
        return Certain(jnp.argmax(allowed_values(output, mask)))


def allowed_values(values: Array, mask: Array | None) -> Array:
    return values if mask is None else jnp.where(allowed(mask), values, -jnp.inf)
