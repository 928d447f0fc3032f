"""The optimal-tax formula of Saez (2001), fitted to recent incomes as the AI Economist fits it."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees

KEPT, BINS = 500, 100  # incomes that a world remembers; bins below the top cutoff
_TINY = 1e-9


class Census(eqx.Module):
    """All that the formula needs to know of some incomes."""

    size: Array
    top: Array  # the cutoff above which the last bin lies
    counts: Array  # [BINS + 1]; a loss falls in none
    top_income: Array  # summed over the last bin
    top_inverse: Array  # the same for 1 / income
    slope: Array  # of log income against log(1 - rate)
    has_slope: Array


class Saez(eqx.Module):
    samples: Array  # [KEPT, 2]: income and marginal rate, the newest last
    known: Array  # how many of those are filled
    pooled: Census  # of all worlds, once training has pooled them
    elasticity: Array
    mean_rates: Array


def new_saez(cutoffs: np.ndarray) -> Saez:
    samples, none = jnp.zeros((KEPT, 2)), jnp.int32(0)
    pooled = census(samples, jnp.zeros(KEPT, bool), cutoffs[-1])
    return Saez(samples, none, pooled, jnp.zeros(()) + 0.5, jnp.zeros(len(cutoffs)))


def remembered(saez: Saez, income: Array, rate: Array) -> Saez:
    samples = jnp.concatenate([saez.samples[len(income) :], jnp.stack([income, rate], 1)])
    return trees.replace(saez, samples=samples, known=jnp.minimum(saez.known + len(income), KEPT))


def census_of(samples: Array, known: Array, top: float) -> Census:
    """Of one world's samples, or of a stack of them."""
    filled = jnp.arange(KEPT) >= KEPT - known[..., None]
    return census(samples.reshape(-1, 2), filled.ravel(), top)


def census(samples: Array, filled: Array, top: float) -> Census:
    income, rate = samples.T
    inner_edges = np.linspace(0, top, BINS + 1)[1:-1]
    above = filled & (income > top)
    bins = jnp.where(above, BINS, jnp.searchsorted(inner_edges, income, side="right"))
    usable = filled & (income > 0) & (rate < 1)

    def centred(values: Array) -> Array:
        values -= values[jnp.argmax(usable)]  # so that equal values leave exactly nothing
        return jnp.where(usable, values - jnp.mean(values, where=usable), 0.0)

    kept, earned = (centred(jnp.log(jnp.maximum(x, _TINY))) for x in (1 - rate, income))
    varies = jnp.sqrt(jnp.sum(centred(rate) ** 2) / jnp.maximum(usable.sum(), 1)) >= 1e-6
    return Census(
        size=filled.sum(dtype=jnp.int32),
        top=jnp.zeros(()) + top,
        counts=jnp.zeros(BINS + 1).at[bins].add(1.0 * (filled & (income >= 0))),
        top_income=jnp.sum(income, where=above),
        top_inverse=jnp.sum(1 / jnp.maximum(income, 1), where=above),
        slope=jnp.where(varies, kept @ earned / (kept @ kept), 0.0),
        has_slope=varies & (usable.sum() >= 10),
    )


def next_elasticity(elasticity: Array, found: Census) -> Array:
    moved = 0.98 * elasticity + 0.02 * jnp.maximum(found.slope, 0)
    return jnp.where(found.has_slope, moved, elasticity)


def weights_and_tails(found: Census, top: float, *, uniform: bool) -> tuple[Array, Array]:
    """For each bin: g, the welfare weight of those who earn as much or more, and a, the tail's."""
    counts, width = found.counts, top / BINS
    middle = (np.arange(BINS) + 0.5) * width
    share = counts / jnp.maximum(found.size, 1)
    beyond = lax.cumsum(share, reverse=True)
    weight = jnp.append(counts[:-1] / np.maximum(middle, 1), found.top_inverse)
    weight, losses = counts if uniform else weight, found.size - counts.sum()
    edge = lax.cumsum(weight, reverse=True) / (weight.sum() + losses + _TINY) / (beyond + _TINY)
    tail = middle * share[:-1] / (width * (beyond[:-1] - share[:-1] / 2 + _TINY))
    top_mean = found.top_income / jnp.maximum(counts[-1], 1)
    top_tail = jnp.where(counts[-1] > 0, top_mean / (top_mean - top + _TINY), 0.0)
    return jnp.append((edge[:-1] + edge[1:]) / 2, edge[-1]), jnp.append(tail, top_tail)


def bin_rates(found: Census, top: float, elasticity: Array | float, *, uniform: bool) -> Array:
    """(1 - g) / (1 - g + a e), with empty bins on a line between their neighbours."""
    weight, tail = weights_and_tails(found, top, uniform=uniform)
    rates = jnp.append(0.0, (1 - weight) / (1 - weight + tail * elasticity + _TINY))
    index, known = jnp.arange(BINS + 2), jnp.pad(found.counts[:-1] > 0, 1, constant_values=True)
    left = lax.cummax(jnp.where(known, index, 0))
    right = lax.cummin(jnp.where(known, index, BINS + 1), reverse=True)
    along = (index - left) / jnp.maximum(right - left, 1)
    return (rates[left] + along * (rates[right] - rates[left]))[1:]


def bracket_rates(by_bin: Array, cutoffs: np.ndarray) -> Array:
    width = cutoffs[-1] / BINS
    within = np.clip(cutoffs[:, None] - width * np.arange(BINS), 0, width)
    return jnp.append(jnp.diff(jnp.maximum(within @ by_bin[:-1], 0)) / np.diff(cutoffs), by_bin[-1])
