"""Whom to follow: from signals to probabilities over the group."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array


def scores(signals: Sequence[Array], group_size: int) -> Array:
    """x = Σ y / max|y| over the signals y. One that is all zero adds zero."""
    total = jnp.zeros(group_size)
    for signal in signals:
        largest = jnp.abs(signal).max()
        total += signal / jnp.where(largest > 0, largest, 1.0)
    return total


def probabilities(
    score: Array, rule: str, *, asker: Array, temperature: Array, epsilon: float
) -> Array:
    uniform = jnp.full(score.size, 1 / score.size)
    if rule == "uniform":
        return uniform
    if rule == "others":
        return (jnp.arange(score.size) != asker) / (score.size - 1)
    behind = score - score.max()
    greedy = (behind == 0) / jnp.sum(behind == 0)
    if rule == "greedy":
        return (1 - epsilon) * greedy + epsilon * uniform
    return jnp.where(temperature > 0, jax.nn.softmax(behind / temperature), greedy)
