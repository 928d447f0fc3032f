"""Exact returns and best responses in a finite game, by dynamic programming.

A strategy is one player's `[actions, states]` probabilities.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from coterie.envs.finite import FiniteGame, Tables


def exact_returns(game: FiniteGame, tables: Tables, strategies: Sequence[Array]) -> Array:
    """Each player's expected undiscounted return."""

    def of_player(rewards: Array) -> Array:
        return _backwards(game, tables, rewards, strategies, None)

    return lax.map(of_player, tables.rewards)


def best_returns(
    game: FiniteGame, tables: Tables, strategies: Sequence[Array], players: Sequence[int]
) -> Array:
    """The most that each of `players` can get, knowing the time, while the others play on."""
    return jnp.stack([_backwards(game, tables, tables.rewards[i], strategies, i) for i in players])


def _backwards(
    game: FiniteGame, tables: Tables, rewards: Array, strategies: Sequence[Array], free: int | None
) -> Array:
    def expected(values: Array) -> Array:
        """`[the free player's actions, or 1, states]`"""
        values = game.mishaps(values)
        for player in reversed(range(len(strategies))):
            if player != free:
                values = jnp.sum(jnp.moveaxis(values, player, -2) * strategies[player], -2)
        return values.reshape(-1, values.shape[-1])

    def earlier(_: Array, later: Array) -> Array:
        ahead = jnp.append(later, 0).at[tables.after].get(mode="promise_in_bounds")
        return jnp.max(now + expected(ahead), 0)

    now = expected(jnp.asarray(rewards, jax.dtypes.canonicalize_dtype(float)))
    return tables.starts @ lax.fori_loop(0, game.longest, earlier, jnp.zeros_like(now[0]))
