"""What one skill has lately earned and done, from its newly collected steps."""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from coterie.learners.descent import shares

_EPISODE_DECAY = 0.9  # for each episode that ends


class Averages(eqx.Module):
    reward: Array  # for each step
    features: Array  # ψ
    lengths: Array  # decayed sum over finished episodes
    episodes: Array  # their decayed count

    @classmethod
    def zero(cls, size: int) -> Self:
        return cls(jnp.zeros(()), jnp.zeros(size), jnp.zeros(()), jnp.zeros(()))

    def value(self, time_limit: int) -> Array:
        """Episode return / time limit. Reward for each step alone would be blind to falling."""
        length = jnp.where(self.episodes > 0, jnp.divide(self.lengths, self.episodes), time_limit)
        return self.reward * length / time_limit

    def updated(
        self, streams: Array, usable: Array, lengths: Array, decays: tuple[float, float]
    ) -> "Averages":
        """`streams` is `[steps, reward and features]`; `lengths` is 0 unless an episode ended."""
        fresh, ended = shares(usable * 1.0) @ streams, jnp.sum(lengths > 0)
        reward_rate, feature_rate = (usable.any() * (1 - decay) for decay in decays)
        kept = _EPISODE_DECAY**ended
        return Averages(
            self.reward + reward_rate * (fresh[0] - self.reward),
            self.features + feature_rate * (fresh[1:] - self.features),
            kept * self.lengths + lengths.sum(),
            kept * self.episodes + ended,
        )
