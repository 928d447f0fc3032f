"""What workers and planner want. Each is rewarded by its change over a step."""

import jax.numpy as jnp
from jax import Array

from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import Legacy


def labour_cost(rules: Rules, legacy: Legacy) -> Array:
    """It fades in, since workers who feel it from the start learn to do nothing."""
    weight = jnp.minimum(2 * legacy.progress / rules.phase_one, 1) if rules.phase_one else 1.0
    if rules.energy_warmup_constant:
        count = legacy.episodes if rules.energy_warmup_method == "decay" else legacy.gainful_steps
        weight *= -jnp.expm1(-count / rules.energy_warmup_constant)
    return jnp.asarray(weight * rules.energy_cost)


def utility(wealth: Array, labour: Array, eta: float, cost: Array | float) -> Array:
    """(x^(1-η) - 1) / (1 - η), less the cost of labour."""
    if eta == 1:
        return jnp.log(jnp.maximum(wealth, 1)) - cost * labour
    return (jnp.maximum(wealth, 0) ** (1 - eta) - 1) / (1 - eta) - cost * labour


def equality(wealth: Array) -> Array:
    """1 minus Gini's index, scaled so that it is 0 when one worker has everything."""
    gaps = jnp.abs(wealth[:, None] - wealth).sum(0).sum()
    return 1 - gaps / jnp.maximum(2 * (len(wealth) - 1) * wealth.sum(), 1e-30)


def welfare(kind: str, wealth: Array, utilities: Array, coin_weight: float = 0.0) -> Array:
    if kind == "coin_eq_times_productivity":
        return ((1 - coin_weight) * equality(wealth) + coin_weight) * wealth.mean()
    weights = 1 / jnp.maximum(wealth, 1)
    valued = utilities if kind == "inv_income_weighted_utility" else wealth
    return jnp.sum(weights * valued) / weights.sum()
