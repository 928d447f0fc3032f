"""Tax periods: who sets the rates, what is due, and collecting it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.envs.economy import market, saez
from coterie.envs.economy.options import US_RATES, Rules
from coterie.envs.economy.state import Legacy, Taxes, World

ROUNDING = 1e-3  # an income this near a cutoff has reached it


def new_taxes(rules: Rules, wealth: Array, legacy: Legacy) -> Taxes:
    none = jnp.zeros_like(wealth)
    rates = legacy.saez.mean_rates if legacy.saez else jnp.asarray(_usual_rates(rules))
    if rules.tax_model != "planner":
        rates = jnp.minimum(rates, cap(rules, legacy))
    return Taxes(rates, wealth, none, none, none)


def due(cutoffs: np.ndarray, rates: Array, income: Array | np.ndarray) -> Array:
    widths = np.append(np.diff(cutoffs), np.inf)
    return market.over_slots(jnp.add, rates * jnp.clip(income[:, None] - cutoffs, 0, widths))


def marginal_rate(cutoffs: np.ndarray, rates: Array, income: Array) -> Array:
    """0 for a loss."""
    return market.over_slots(jnp.add, rates * _in_bracket(cutoffs, income))


def openness(rules: Rules, legacy: Legacy) -> Array:
    """From 0 to 1: how much of the range of rates the curriculum allows yet."""
    since = legacy.progress - rules.phase_one
    ramp = 0.1 + 0.9 * since / rules.tax_ramp if rules.tax_ramp else 1.0
    share = jnp.where(since < 0, 0.0, jnp.minimum(ramp, 1.0))
    if rules.tax_annealing_schedule:
        start, rise = rules.tax_annealing_schedule
        share = jnp.clip(rise * (legacy.episodes - start), 0, share)
    return share


def cap(rules: Rules, legacy: Legacy) -> Array:
    return openness(rules, legacy) * rules.rate_max


def allowed_levels(rules: Rules, legacy: Legacy) -> Array:
    return rules.levels <= openness(rules, legacy) * rules.levels[-1] + 1e-6


def opened(rules: Rules, world: World, choice: Array, draws: Array) -> tuple[Array, Legacy]:
    """A new period's rates. The planner's `choice` for a bracket is a level plus 1, or 0."""
    legacy = world.legacy
    if rules.tax_model == "planner":
        chosen = (choice > 0) & allowed_levels(rules, legacy)[choice - 1]
        rates = jnp.where(chosen, jnp.asarray(rules.levels)[choice - 1], world.taxes.rates)
        return rates * (legacy.progress >= rules.phase_one), legacy
    if legacy.saez is None:
        return jnp.minimum(_usual_rates(rules), cap(rules, legacy)), legacy
    rates, state = _by_saez(rules, legacy.saez, cap(rules, legacy), draws)
    return rates, trees.replace(legacy, saez=state)


def collected(rules: Rules, world: World) -> tuple[World, Array]:
    """The world after taxes are taken and shared out, and what each worker paid."""
    workers, rates, ledger, cutoffs = world.workers, world.taxes.rates, world.ledger, rules.brackets
    income = workers.wealth - world.taxes.opening_wealth
    income = jnp.where(abs(income) < ROUNDING / 10, 0.0, income)  # Saez takes its logarithm
    free = market.holdings(rules, workers, world.market.orders).coin
    paid = jnp.minimum(due(cutoffs, rates, income), free)
    wealth, rate = workers.wealth - paid + paid.mean(), marginal_rate(cutoffs, rates, income)
    ledger = trees.replace(
        ledger,
        income=ledger.income + jnp.maximum(income, 0),
        paid=ledger.paid + paid,
        effective_rate=ledger.effective_rate + jnp.sum(paid / jnp.maximum(income, 1e-6)),
        rates=ledger.rates + rates,
        occupancy=ledger.occupancy + _in_bracket(cutoffs, jnp.maximum(income, 0)).sum(0),
    )
    memory = world.legacy.saez and saez.remembered(world.legacy.saez, income, rate)
    return trees.replace(
        world,
        workers=trees.replace(workers, wealth=wealth),
        taxes=Taxes(rates, wealth, income, rate, jnp.sort(income)),
        ledger=ledger,
        legacy=trees.replace(world.legacy, saez=memory),
    ), paid


def _by_saez(rules: Rules, state: saez.Saez, most: Array, draws: Array) -> tuple[Array, saez.Saez]:
    top, least = rules.brackets[-1], rules.rate_min
    is_pooled = (state.pooled.size > 0) & (state.pooled.top == top)
    found = trees.select(is_pooled, state.pooled, saez.census_of(state.samples, state.known, top))
    elasticity = saez.next_elasticity(state.elasticity, found)
    assumed = elasticity if rules.saez_fixed_elas is None else rules.saez_fixed_elas
    by_bin = saez.bin_rates(found, top, assumed, uniform=rules.pareto_weight_type == "uniform")
    rates = jnp.clip(jnp.nan_to_num(saez.bracket_rates(by_bin, rules.brackets)), least, most)
    mean_rates = 0.99 * state.mean_rates + 0.01 * rates
    fitted = rates, trees.replace(state, elasticity=elasticity, mean_rates=mean_rates)
    guessed = jnp.minimum(least + (most - least) * draws, most), state
    return trees.select(found.size >= saez.KEPT, fitted, guessed)


def _usual_rates(rules: Rules) -> np.ndarray:
    least = rules.rate_min if rules.tax_model == "planner" else 0.0
    by_model = {"us-federal": np.array(US_RATES), "fixed": np.array(rules.rates)}
    return by_model.get(rules.tax_model, np.full(len(rules.brackets), least))


def _in_bracket(cutoffs: np.ndarray, income: Array) -> Array:
    income = income[:, None] + ROUNDING
    return (income >= cutoffs) & (income < np.append(cutoffs[1:], np.inf))
