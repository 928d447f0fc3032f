"""The diversity rewards, and the multipliers that hold each skill to its bar."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def neighbours(means: Any) -> tuple[Array, Array]:
    """For each skill i: δ = ψ_i - ψ_j for its nearest other j, and ‖δ‖. Zero for a lone skill."""
    means = jnp.asarray(means)
    squared = jnp.sum((means[:, None] - means) ** 2, -1)
    nearest = jnp.argmin(
        jnp.where(jnp.eye(len(means), dtype=bool) | jnp.isnan(squared), jnp.inf, squared), 1
    )
    offsets = means - means[nearest]
    return offsets, jnp.linalg.norm(offsets, axis=1)


def direction(form: str, offsets: Array, distances: Array, rest_distance: float) -> Array:
    """c δ / f for each skill. Its product with a step's features φ is the diversity reward."""
    strengths = {
        "none": 0 * distances,
        "repulsive": jnp.ones_like(distances),
        "unit": 1 / (distances + 1e-6),
        "van_der_waals": (1 - (distances / rest_distance) ** 3) / 2,
    }[form]
    return strengths[:, None] * offsets / offsets.shape[1]


def bar(best: Any, share: float) -> Any:
    """α v₀, written so that it also lies below a negative v₀."""
    return best - (1 - share) * abs(best)


def multiplier_loss(logits: Any, values: Any, share: float) -> Array:
    """Σ sigmoid(μ_i)(v_i - bar) over skills but the first. One below the bar gains weight."""
    return jax.nn.sigmoid(logits[1:]) @ (values[1:] - bar(values[0], share))


def task_weights(logits: Any) -> Array:
    return jax.nn.sigmoid(logits).at[..., 0].set(1.0)


def ratio(value: Array, best: Array) -> Array:
    """value / best, written so that less is still worse where `best` is negative."""
    return 1 + (value - best) / (abs(best) + 1e-12)
