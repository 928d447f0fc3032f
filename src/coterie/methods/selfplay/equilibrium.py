"""In a small game: how far the newest policy and the league are from equilibrium."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.analysis.exploitability import exploitability, mixture
from coterie.analysis.history import Row
from coterie.core.env import Env
from coterie.envs.tabular import TreeGame
from coterie.learners.base import LearnerState
from coterie.methods.selfplay.league import League
from coterie.nets.policy import NetworkPolicy


def equilibrium_row(env: Env, learners: Sequence[LearnerState], leagues: Sequence[League]) -> Row:
    """The league's mixture is over all lineages and rounds; the newest is the first lineage's."""
    if not isinstance(env, TreeGame) or learners[0].networks.policy.actor.network.lstm:
        return {}
    (_, after), newest, mixed = env.tables, [], []
    for seat in (0, 1):
        now, past, spans = jax.device_get(_read(learners[-seat].networks.policy, leagues[-seat]))
        pool = past.reshape(-1, *past.shape[2:])
        newest.append(now[0])
        mixed.append(mixture(after.swapaxes(1, 1 + seat), pool, np.tile(spans, len(past))))
    return {
        "exploitability/newest": exploitability(env, *newest),
        "exploitability/league": exploitability(env, *mixed),
        "opening/newest": newest[0][0],
        "opening/league": mixed[0][0],
    }


@jax.jit
def _read(live: NetworkPolicy, league: League) -> tuple[Array, Array, Array]:
    def strategy(policy: NetworkPolicy) -> Array:
        states = jnp.arange(policy.encoder.space.width)
        return jax.vmap(lambda s: policy.actor(policy.encoder(s)).chances())(states)

    return jax.vmap(strategy)(live), jax.vmap(jax.vmap(strategy))(league.snapshots), league.spans()
