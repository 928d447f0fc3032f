"""Metrics summed on the device, between two rows of the log."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array


class Tally(eqx.Module):
    """A sum and a count. The engine zeroes every tally in the state after logging it."""

    total: Array
    count: Array

    @classmethod
    def empty(cls, *shape: int) -> Self:
        return cls(jnp.zeros(shape), jnp.zeros(shape, jnp.int32))

    def add(self, value: Array, where: Array | bool = True) -> "Tally":
        return Tally(self.total + jnp.where(where, value, 0.0), self.count + jnp.int32(where))

    def merged(self, total: Array, count: Array) -> "Tally":
        return Tally(self.total + total, self.count + jnp.int32(count))

    def mean(self, axis: Any = ()) -> np.ndarray:
        """On the host, pooled over `axis`. NaN where nothing was added."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sum(np.asarray(self.total, float), axis) / np.sum(self.count, axis)
