"""Small operations on pytrees of arrays."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Tree = TypeVar("Tree")


def replace(module: Tree, **changes: Any) -> Tree:
    return dataclasses.replace(module, **changes)  # type: ignore[type-var]


def select(condition: Array, chosen: Tree, other: Tree) -> Tree:
    """`where` on every leaf, with `condition` matching the leading axes."""

    def pick(a: Array, b: Array) -> Array:
        trailing = (1,) * (jnp.ndim(a) - jnp.ndim(condition))
        return jnp.where(jnp.reshape(condition, jnp.shape(condition) + trailing), a, b)

    return jax.tree.map(pick, chosen, other)


def settled(tree: Tree) -> Tree:
    """The same values, computed once and in this shape.

    Otherwise XLA may fuse the work into each reader's loop, repeating it or losing vectorisation.
    """
    return jax.lax.optimization_barrier(tree)


def zeros_like(tree: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, tree)


def take(tree: Tree, index: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def concatenate(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def stack_on_host(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def repeat(tree: Tree, *shape: int) -> Tree:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape + jnp.shape(leaf)), tree)


def merge_axes(tree: Tree, count: int) -> Tree:
    """Flatten the first `count` axes of every leaf into one."""
    return jax.tree.map(
        lambda leaf: leaf.reshape(math.prod(leaf.shape[:count]), *leaf.shape[count:]), tree
    )


def named_leaves(tree: Any) -> dict[str, Any]:
    """Leaves under dotted names such as `policy.actor.body.layers.0.weight`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def nodes(tree: Any, kind: type[Tree]) -> list[Tree]:
    """Every subtree of the given class."""
    found = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in found if isinstance(node, kind)]


def size_in_bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def stacked(function: Callable[..., Any], in_axes: Any = 0) -> Callable[..., Any]:
    """`vmap`, for a stack that often holds one. Then it saves tracing `function` a second time."""

    def over_stack(*given: Any) -> Any:
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(given)
        pairs = list(zip(given, axes, strict=True))
        sizes = {x.shape[a] for tree, a in pairs if a is not None for x in jax.tree.leaves(tree)}
        if sizes != {1}:
            return jax.vmap(function, in_axes)(*given)
        only = (
            tree if axis is None else jax.tree.map(functools.partial(jnp.squeeze, axis=axis), tree)
            for tree, axis in pairs
        )
        return jax.tree.map(lambda x: jnp.expand_dims(x, 0), function(*only))

    return over_stack
