"""Value targets."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from coterie.core.rollout import Experience


def td_target(reward: Array, next_value: Array, terminated: Array, *, gamma: float) -> Array:
    """r + γ V(s'). A time limit is not a termination, so it still bootstraps."""
    return reward + gamma * jnp.where(terminated, 0.0, next_value)


def lambda_returns(
    steps: Experience, next_value: Array, *, gamma: float, gae_lambda: Any
) -> tuple[Array, Array]:
    """G_t = r_t + γ((1 - λ) V(s_t+1) + λ G_t+1) for one agent, and where it can be trained on.

    G - V is the advantage of Schulman et al. (2016). Arrays lead with `[time]`; λ may be one. No
    return crosses the end of an episode. Rewards that arrive while the agent waits for its
    turn go, undiscounted, to its last action.
    """

    def earlier(
        later: tuple[Array, Array], now: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        later_return, later_known = later
        reward, value, active, acts_next, terminated, ended, failed, trace = now
        continues = later_known & ~ended
        mixed = jnp.where(continues, value + trace * (later_return - value), value)
        future = jnp.where(terminated, 0.0, jnp.where(acts_next, mixed, later_return))
        known = ~failed & (terminated | acts_next | continues)
        result = jnp.where(known, reward + jnp.where(active, gamma, 1.0) * future, 0.0)
        return (result, known), (jnp.where(active, result, 0.0), known & active)

    sequence = (steps.reward, next_value, steps.view.active, steps.next_view.active)
    endings = (
        steps.terminated,
        steps.ended,
        steps.failed,
        jnp.broadcast_to(gae_lambda, len(next_value)),
    )
    return lax.scan(earlier, (jnp.zeros(()), jnp.array(False)), sequence + endings, reverse=True)[1]
