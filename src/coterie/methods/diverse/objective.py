"""The diversity rewards, and the multipliers that hold each skill to its bar."""

import jax
import jax.numpy as jnp
from jax import Array


def nearest(own: Array, number: Array, everyone: Array) -> tuple[Array, Array]:
    """δ = ψ_i - ψ_j for the nearest other skill j, and its length. Zero for a lone skill."""
    squared = jnp.sum((own - everyone) ** 2, 1)
    others = jnp.where(jnp.arange(len(everyone)) == number, jnp.inf, squared)
    neighbour = jnp.argmin(others)
    return own - everyone[neighbour], jnp.sqrt(squared[neighbour])


def nearest_distances(descriptors: Array) -> Array:
    numbers = jnp.arange(len(descriptors))
    return jax.vmap(nearest, (0, 0, None))(descriptors, numbers, descriptors)[1]


def direction(form: str, offset: Array, distance: Array, rest_distance: float) -> Array:
    """c δ / f, whose product with the features φ is the diversity reward."""
    strength = {
        "none": 0.0,
        "repulsive": 1.0,
        "unit": 1 / (distance + 1e-6),
        "van_der_waals": (1 - (distance / rest_distance) ** 3) / 2,
    }[form]
    return strength * offset / len(offset)


def bar(best: Array, ratio: float) -> Array:
    """α v₀, written so that it also lies below a negative v₀."""
    return best - (1 - ratio) * abs(best)


def multiplier_loss(logits: Array, values: Array, ratio: float) -> Array:
    """Σ sigmoid(μ_i)(v_i - bar) over skills but the first. One below the bar gains weight."""
    return jax.nn.sigmoid(logits[1:]) @ (values[1:] - bar(values[0], ratio))


def task_weights(logits: Array) -> Array:
    return jax.nn.sigmoid(logits).at[0].set(1.0)


def ratios(returns: Array) -> Array:
    """Each return as a share of the first, so that the bar lies at α whatever its sign."""
    return 1 + (returns - returns[0]) / (abs(returns[0]) + 1e-12)
