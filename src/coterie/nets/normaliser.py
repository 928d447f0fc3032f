"""Running means and variances."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.layout import Split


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

    def merged(self, other: "Normaliser") -> "Normaliser":
        """The statistics of both samples, by the pairwise rule of Chan et al. (1979)."""
        count = self.count + other.count
        share, shift = other.count / jnp.maximum(count, 1e-8), other.mean - self.mean
        within = (1 - share) * self.variance + share * other.variance
        return Normaliser(self.mean + share * shift, within + share * (1 - share) * shift**2, count)


def statistics(batch: Array, weight: Array, spread_over: Split | None = None) -> Normaliser:
    """Along the first axis, of which each device may hold a part. Entries of weight 0 may hold
    anything."""
    own = _weighted(batch, weight)
    if spread_over is None or spread_over.devices == 1:
        return own
    devices = trees.replace(spread_over, count=spread_over.devices)
    parts = devices.gather(trees.repeat(own, 1))
    between, within = (_weighted(x, parts.count) for x in (parts.mean, parts.variance))
    return trees.replace(between, variance=between.variance + within.mean)


def _weighted(batch: Array, weight: Array) -> Normaliser:
    count, weight = weight.sum(), weight.reshape(-1, *(1,) * (batch.ndim - 1))
    shares, batch = weight / jnp.maximum(count, 1e-8), jnp.where(weight > 0, batch, 0.0)
    mean = jnp.sum(shares * batch, 0)
    return Normaliser(mean, jnp.sum(shares * (batch - mean) ** 2, 0), count)
