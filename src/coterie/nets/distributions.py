"""Distributions over one agent's action, in the environment's units."""

import functools
import itertools
import math
from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.spaces import Box

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_FEW_CHOICES, _MOST_BY_PRODUCT = 8, 128


def _uniform(key: Array, shape: tuple[int, ...]) -> Array:
    """In [0, 1). For a single draw, stirring the key is enough, and far cheaper than its hash."""
    bits = jnp.uint32(0)
    for word in () if shape else jax.random.key_data(key)[:2]:
        bits ^= word + jnp.uint32(0x9E3779B9)
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # MurmurHash3's constants
            bits = (bits ^ bits >> shift) * jnp.uint32(factor)
    return trees.settled(jnp.float32((jax.random.bits(key, shape) if shape else bits) >> 9) / 2**23)


class Distribution(eqx.Module):
    @abstractmethod
    def sample(self, key: Array) -> Array: ...

    @abstractmethod
    def mode(self) -> Array: ...


class Categorical(Distribution):
    """Independent choices along the last axis of `logits`, among those `allowed`."""

    logits: Array
    allowed: Array | None = None

    def sample(self, key: Array) -> Array:
        """By inverting the cumulative sum, from one draw where Gumbel's trick takes many."""
        logits, draw = self._masked(), _uniform(key, self.logits.shape[:-1])
        if (count := logits.shape[-1]) <= _FEW_CHOICES:
            columns = [logits[..., index] for index in range(count)]
            top = functools.reduce(jnp.maximum, columns)
            *parts, total = itertools.accumulate(jnp.exp(column - top) for column in columns)
            return sum((part <= draw * total for part in parts), jnp.zeros(draw.shape, jnp.int32))
        odds = jnp.exp(logits - logits.max(-1, keepdims=True))
        by_product = count <= _MOST_BY_PRODUCT
        sums = odds @ np.tri(count, dtype=np.float32).T if by_product else odds.cumsum(-1)
        sums = jnp.where(odds > 0, sums, 0.0)  # so that rounding never picks a forbidden choice
        beyond = sums > draw[..., None] * sums.max(-1, keepdims=True)
        return jnp.min(jnp.where(beyond, jnp.arange(count), count - 1), -1)

    def mode(self) -> Array:
        return jnp.argmax(self._masked(), axis=-1)

    def log_prob(self, action: Array) -> Array:
        chosen = action[..., None] == jnp.arange(self.logits.shape[-1])
        return jnp.sum(jnp.where(chosen, self._log_probs(), 0.0))

    def entropy(self) -> Array:
        log_probs = self._log_probs()
        return -jnp.sum(jnp.exp(log_probs) * log_probs)

    def chances(self) -> Array:
        return jnp.exp(self._log_probs())

    def _log_probs(self) -> Array:
        logits = self._masked()
        if logits.shape[-1] > _FEW_CHOICES:
            return jax.nn.log_softmax(logits)
        # Reducing along a short last axis is slow on a CPU, so it is written out.
        columns = jnp.split(logits, logits.shape[-1], axis=-1)
        top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, columns))
        return logits - top - jnp.log(sum(jnp.exp(column - top) for column in columns))

    def _masked(self) -> Array:
        # Finite, so that a forbidden action adds 0 to the entropy rather than 0 × ∞.
        return self.logits if self.allowed is None else jnp.where(self.allowed, self.logits, -1e30)


class Gaussian(Distribution):
    """Unbounded. The step clips the action; probabilities are those of the unclipped one."""

    mean: Array
    log_std: Array

    def sample(self, key: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, action: Array) -> Array:
        distance = (action - self.mean) * jnp.exp(-self.log_std)
        return jnp.sum(-0.5 * distance**2 - self.log_std - _HALF_LOG_TAU)

    def entropy(self) -> Array:
        return jnp.sum(self.log_std + 0.5 + _HALF_LOG_TAU)


class Squashed(Distribution):
    """tanh of a Gaussian, scaled to the box.

    With `features` h and a matrix of log σ, the noise is hΞ with Ξ ~ N(0, σ²), so one key gives
    noise that varies smoothly with the state (gSDE; Raffin, Kober and Stulp, 2021).
    """

    mean: Array
    log_std: Array
    space: Box = eqx.field(static=True)
    features: Array | None = None

    def sample(self, key: Array) -> Array:
        noise = self.noise(jax.random.normal(key, self.log_std.shape))
        return self.space.from_unit(squash(self.mean, *noise)[0])

    def mode(self) -> Array:
        return self.space.from_unit(jnp.tanh(self.mean))

    def noise(self, draws: Array) -> tuple[Array, Array]:
        """Standard normal `draws` shaped like `log_std`, as standard noise and its log scale."""
        if self.features is None:
            return draws, self.log_std
        std = jnp.exp(self.log_std)
        variance = self.features**2 @ std**2 + 1e-6
        return self.features @ (std * draws) * jax.lax.rsqrt(variance), 0.5 * jnp.log(variance)


def squash(mean: Array, noise: Array, log_std: Array) -> tuple[Array, Array]:
    """tanh(mean + σ × noise) and its log density, entry by entry. Finite even on the bound."""
    raw = mean + jnp.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - jnp.abs(raw) - jnp.log1p(jnp.exp(-2 * jnp.abs(raw))))
    return jnp.tanh(raw), -0.5 * noise**2 - log_std - _HALF_LOG_TAU - log_slope


class Jittered(Distribution):
    """A point of [-1, 1] plus clipped Gaussian noise, scaled to the box."""

    unit: Array
    std: float = eqx.field(static=True)
    space: Box = eqx.field(static=True)

    def sample(self, key: Array) -> Array:
        noise = self.std * jax.random.normal(key, self.unit.shape)
        return self.space.from_unit(jnp.clip(self.unit + noise, -1.0, 1.0))

    def mode(self) -> Array:
        return self.space.from_unit(self.unit)


class Certain(Distribution):
    action: Array

    def sample(self, key: Array) -> Array:
        return self.action

    def mode(self) -> Array:
        return self.action
