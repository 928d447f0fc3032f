"""One step of Adam on a loss whose batch may be spread over devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from coterie.core.layout import Split
from coterie.core.trees import Tree

Moments = Any  # Adam's state, over the weights as one vector
Terms = dict[str, Array]


def zero_moments(weights: Any) -> Moments:
    return optax.scale_by_adam().init(ravel_pytree(weights)[0])


def descend(
    loss: Callable[[Tree], tuple[Array, Terms]], weights: Tree, moments: Moments, **options: Any
) -> tuple[Tree, Moments, Terms]:
    """`loss` gives this device's share of the loss and of each term to log."""
    gradient, terms = jax.grad(loss, has_aux=True)(weights)
    return follow(gradient, terms, weights, moments, **options)


def follow(
    gradient: Tree,
    terms: Terms,
    weights: Tree,
    moments: Moments,
    *,
    rate: Array,
    rows: Split,
    max_norm: float | None = None,
    epsilon: float = 1e-8,
) -> tuple[Tree, Moments, Terms]:
    """`descend`, given this device's share of the gradient."""
    flat, as_weights = ravel_pytree(gradient)
    if rows.devices > 1:
        flat_terms, as_terms = ravel_pytree(terms)
        pooled = rows.sum(jnp.concatenate([flat, flat_terms]))  # a collective is paid per array
        flat, terms = pooled[: flat.size], as_terms(pooled[flat.size :])
    if max_norm is not None:
        norm = jnp.sqrt(flat @ flat)
        flat, terms = flat * jnp.minimum(1.0, max_norm / (norm + 1e-6)), terms | {"gradient": norm}
    direction, moments = optax.scale_by_adam(eps=epsilon).update(flat, moments)
    return optax.apply_updates(weights, as_weights(-rate * direction)), moments, terms


def shares(weight: Array) -> Array:
    """Weights scaled to sum to 1, so that a weighted sum is a mean. All zero stays all zero."""
    return weight / jnp.maximum(weight.sum(), 1e-8)


def towards(target: Tree, online: Tree, rate: Array | float) -> Tree:
    """A Polyak step."""
    return jax.tree.map(lambda slow, fast: slow + rate * (fast - slow), target, online)


def typical_gradient(moments: Moments) -> np.ndarray:
    """On the host: the root mean square of the gradient's norm, as Adam remembers it."""
    with np.errstate(invalid="ignore"):
        return np.sqrt(moments.nu.sum(-1) / (1 - 0.999**moments.count))
