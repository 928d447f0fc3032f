"""Running means and variances."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array


class Normaliser(eqx.Module):
    mean: Array
    variance: Array
    count: Array

    @classmethod
    def identity(cls, *shape: int) -> Self:
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    @property
    def spread(self) -> Array:
        return jnp.sqrt(self.variance + 1e-8)

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) / self.spread

    def undo(self, x: Array) -> Array:
        return self.mean + self.spread * x

    def updated(self, batch: Array, weight: Array) -> "Normaliser":
        """Merge in `batch[weight > 0]`, by the pairwise rule of Chan et al. (1979)."""
        mean, variance = weighted_moments(batch, weight)
        count = self.count + weight.sum()
        share, shift = weight.sum() / jnp.maximum(count, 1e-8), mean - self.mean
        variance = (1 - share) * self.variance + share * variance + share * (1 - share) * shift**2
        return Normaliser(self.mean + share * shift, variance, count)


def weighted_moments(batch: Array, weight: Array) -> tuple[Array, Array]:
    """Mean and variance along the first axis. Entries of weight 0 may hold anything."""
    weight = weight.reshape(-1, *(1,) * (batch.ndim - 1))
    shares = weight / jnp.maximum(weight.sum(), 1e-8)
    batch = jnp.where(weight > 0, batch, 0.0)
    mean = jnp.sum(shares * batch, 0)
    return mean, jnp.sum(shares * (batch - mean) ** 2, 0)
