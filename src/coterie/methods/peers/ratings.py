"""Rating advisers by what came of following them."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.core.env import View
from coterie.learners.returns import td_target

RECORDS_PER_RATING = 10


class Advised(eqx.Module):
    """One step taken on advice."""

    view: View
    reward: Array
    next_view: View
    terminated: Array
    adviser: Array


class Credit(eqx.Module):
    """For each adviser: the sum of its records' targets, and how many there were."""

    total: Array
    count: Array


def target(
    record: Advised, value: Array, next_value: Array, *, gamma: float, advantage: bool
) -> Array:
    """z = r + γ(1 - terminated) V(s'), less V(s) with `advantage`."""
    z = td_target(record.reward, next_value, record.terminated, gamma=gamma)
    return z - value if advantage else z


def credit(targets: Array, advisers: Array, counted: Array, group_size: int) -> Credit:
    credited = (advisers[:, None] == jnp.arange(group_size)) & counted[:, None]
    return Credit(jnp.where(credited, targets[:, None], 0.0).sum(0), credited.sum(0) * 1.0)


def rated(ratings: Array, credit: Credit, rate: Any) -> Array:
    """Move each adviser that has records towards their mean. The others keep their rating."""
    mean = credit.total / jnp.maximum(credit.count, 1)
    return jnp.where(credit.count > 0, ratings + rate * (mean - ratings), ratings)


def distinct(count: int, below: Array, key: Array) -> Array:
    """`count` different indices in random order, so any first few are a uniform sample too.

    The i-th draw is a rank among the indices not yet drawn. If fewer than `count` exist, the
    first `below` entries are still valid.
    """
    order = jnp.arange(count)
    ranks = jnp.int32(jax.random.uniform(key, (count,)) * jnp.maximum(below - order, 1))

    def make_room(ranks: Array, i: Array) -> tuple[Array, None]:
        return ranks + ((order > i) & (ranks >= ranks[i])), None

    return lax.scan(make_room, ranks, order, reverse=True)[0]
