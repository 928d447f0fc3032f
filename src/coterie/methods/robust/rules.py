"""The arithmetic of one round."""

import jax
import jax.numpy as jnp
from jax import Array

from coterie.core.trees import Tree
from coterie.methods.robust.options import LARGEST_MULTIPLIER

_LONGEST_META_STEP = 2.0


def mixed_advantage(own: Array, planners: Array, multiplier: Array) -> Array:
    """(λ A_i - A_p) / (1 + λ)"""
    return (multiplier * own - planners) / (1 + multiplier)


def next_multiplier(multiplier: Array, gain: Array, epsilon: float, rate: float) -> Array:
    """Too much regret makes an agent more selfish. A gain that is not finite changes nothing."""
    moved = jnp.clip(multiplier + rate * (gain - epsilon), 0.0, LARGEST_MULTIPLIER)
    return jnp.where(jnp.isfinite(gain), moved, multiplier)


def meta_step(weights: Tree, deviators: Tree, multipliers: Array, scale: float) -> Tree:
    """θ + m(θ - θ_dev) with m = min(scale λ, 2), for `[members]` and `[agents]` of weights.

    A member that plays several agents takes the mean of their steps.
    """
    lengths = jnp.minimum(scale * multipliers, _LONGEST_META_STEP)

    def moved(own: Array, theirs: Array) -> Array:
        away = own[:, None] - theirs.reshape(len(own), -1, *own.shape[1:])
        return own + jnp.mean(lengths.reshape(*away.shape[:2], *[1] * (own.ndim - 1)) * away, 1)

    return jax.tree.map(moved, weights, deviators)
