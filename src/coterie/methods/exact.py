"""Learned policies as strategies in a finite game, and what follows from them exactly."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from coterie.analysis.regret import best_returns, exact_returns
from coterie.core.env import Env, View
from coterie.envs.finite import FiniteGame
from coterie.learners.base import Networks
from coterie.nets.distributions import Categorical
from coterie.nets.policy import NetworkPolicy

MOST_ENTRIES, MOST_EFFORT = 2e7, 5e9


def is_solvable(env: Env, networks: Mapping[str, Networks], most: float = MOST_EFFORT) -> bool:
    """Whether the game is finite and small enough, and no policy has a memory."""
    if not isinstance(env, FiniteGame) or env.effort > min(most, MOST_ENTRIES * (env.longest or 0)):
        return False
    return all(each.policy.blank_memory() is None for each in networks.values())


def strategies(game: FiniteGame, seated: Mapping[str, Networks], *, greedy: bool) -> list[Array]:
    """`[actions, states]` for each seat, from networks that lead with each role's agents."""

    def chances(policy: NetworkPolicy, view: View) -> Array:
        choice = policy.actor(policy.encoder(view.observation), view.mask)
        if isinstance(choice, Categorical) and not greedy:
            return choice.chances()
        return policy.action_space.features(choice.mode())

    views = jax.vmap(lambda number: game.observe(game.state(number)))(jnp.arange(len(game.starts)))
    for_role = jax.vmap(jax.vmap(chances, (None, 0), 1), (0, 1))
    return [own for name in game.roles for own in for_role(seated[name].policy, views[name])]


def exact_gains(
    game: FiniteGame, played: Sequence[Array], seats: Sequence[int]
) -> tuple[Array, Array]:
    """Every seat's return, and the regret of each of `seats`."""
    played = [jnp.asarray(x, jax.dtypes.canonicalize_dtype(float)) for x in played]
    played = [x / x.sum(0) for x in played]  # an error of rounding would compound over the steps
    tables = game.tabulated()
    returns = exact_returns(game, tables, played)
    best = best_returns(game, tables, played, seats)
    return returns, jnp.maximum(best - returns[jnp.array(seats)], 0)
