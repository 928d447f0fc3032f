"""A pytree as one row of 32-bit words, losslessly.

On a CPU every gather, scatter and collective has a fixed cost per array, so replay buffers
and exchanges between devices move one packed array instead of a tree.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.core.trees import Tree


def pack(tree: Any) -> Array:
    return jnp.concatenate([_words(jnp.ravel(leaf)) for leaf in jax.tree.leaves(tree)])


def unpack(row: Array, like: Tree) -> Tree:
    """Undo `pack`. Only the shapes and dtypes of `like` are read."""
    templates, structure = jax.tree.flatten(like)
    leaves, start = [], 0
    for template in templates:
        size = math.prod(template.shape)
        width = -(-size // 4) if template.dtype == jnp.uint8 else size
        words = row[start : start + width]
        if template.dtype == bool:
            values = words != 0
        else:
            values = lax.bitcast_convert_type(words, template.dtype).ravel()[:size]
        leaves.append(values.reshape(template.shape))
        start += width
    return jax.tree.unflatten(structure, leaves)


def _words(values: Array) -> Array:
    if values.dtype == bool:
        return values.astype(jnp.uint32)
    if values.dtype == jnp.uint8:
        values = jnp.pad(values, (0, -values.size % 4)).reshape(-1, 4)
    return lax.bitcast_convert_type(values, jnp.uint32)
