"""An episode's figures, under the original's names. `{}` stands for each worker in turn."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.envs.economy import tax, welfare
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import GOODS, Legacy, World

_WELFARE = {
    "coin_eq_times_productivity": "coin_eq_times_productivity",
    "inv_income_weighted_coin_endow": "inv_income_weighted_coin_endowments",
    "inv_income_weighted_utility": "inv_income_weighted_utility",
}


def measure(rules: Rules, state: World) -> dict[str, Array]:
    workers, ledger, legacy = state.workers, state.ledger, state.legacy
    coin = jnp.full(rules.n_agents, rules.starting_agent_coin)
    idle = welfare.utility(coin, 0 * coin, rules.isoelastic_eta, 0.0)
    figures = {
        "return": state.welfare - welfare.welfare(rules.planner_reward_type, coin, idle),
        "social/productivity": workers.wealth.sum(),
        "social/equality": welfare.equality(workers.wealth),
        **{
            f"social_welfare/{name}": welfare.welfare(kind, workers.wealth, state.utility)
            for name, kind in _WELFARE.items()
        },
        "endow/{}/Coin": workers.wealth,
        **{f"endow/{{}}/{name}": workers.goods[good] for good, name in enumerate(GOODS)},
        **{f"endow/p/{name}": jnp.zeros(()) for name in ("Coin", *GOODS)},
        "endogenous/{}/Labor": workers.labour,
        "util/{}": state.utility,
        "util/p": state.welfare,
        "curriculum/over": _curriculum_is_over(rules, legacy),
        "labor/weighted_cost": welfare.labour_cost(rules, legacy),
        "labor/warmup_integrator": legacy.gainful_steps,
        "Build/{}/n_builds": ledger.houses,
        "Build/total_builds": ledger.houses.sum(),
    }
    return figures | _trade(state) | _taxes(rules, state) | _by_skill(state)


def bracket_names(cutoffs: np.ndarray) -> list[str]:
    """Each cutoff's integer part, unless that would give two brackets one name."""
    names = [f"{int(cutoff):03d}" for cutoff in cutoffs]
    return names if len(set(names)) == len(names) else [f"{cutoff:.12g}" for cutoff in cutoffs]


def _curriculum_is_over(rules: Rules, legacy: Legacy) -> Array:
    taxes = (tax.openness(rules, legacy) >= 1) | (rules.tax_model == "free-market")
    return taxes & (welfare.labour_cost(rules, legacy) >= 0.99 * rules.energy_cost)


def _trade(state: World) -> dict[str, Array]:
    ledger = state.ledger
    figures, prices = {"Trade/n_trades": ledger.trades[:, 0].sum()}, ledger.turnover / ledger.trades
    for good, side in np.ndindex(2, 2):
        name = f"Trade/{{}}/{('Buy', 'Sell')[side]}{GOODS[good]}"
        figures[f"{name}/n_sales"] = ledger.trades[good, side]
        figures |= {f"{name}/{same}": prices[good, side] for same in ("price", "cost", "income")}
    return figures


def _taxes(rules: Rules, state: World) -> dict[str, Array]:
    ledger, wealth, collections = state.ledger, state.workers.wealth, state.time // rules.period
    figures, incomes = {}, collections * rules.n_agents
    rates, occupancy = ledger.rates / collections, ledger.occupancy / incomes
    for index, name in enumerate(bracket_names(rules.brackets)):
        figures[f"PeriodicTax/avg_bracket_rate/{name}"] = rates[index]
        figures[f"PeriodicTax/bracket_occupancy/{name}"] = occupancy[index]
    figures |= {"schedule/cutoffs": jnp.asarray(rules.brackets), "schedule/rates": rates}
    if rules.tax_model == "free-market":
        return figures
    burden = ledger.paid / jnp.maximum(ledger.income, tax.ROUNDING)
    if state.legacy.saez:
        figures["PeriodicTax/saez/estimated_elasticity"] = state.legacy.saez.elasticity
    return figures | {
        "PeriodicTax/total_collected_taxes": ledger.paid.sum(),
        "PeriodicTax/avg_effective_tax_rate": ledger.effective_rate / incomes,
        "PeriodicTax/avg_tax_rate/poorest": burden[jnp.argmin(wealth)],
        "PeriodicTax/avg_tax_rate/richest": burden[jnp.argmax(wealth)],
    }


def _by_skill(state: World) -> dict[str, Array]:
    """From the lowest paid worker to the best, since seats are dealt anew in each episode."""
    workers, ledger = state.workers, state.ledger
    (bought, sold), (spent, earned) = ledger.trades.sum(0), ledger.turnover.sum(0)
    each = {
        "pay": workers.pay,
        "houses": ledger.houses,
        "collected": workers.goods.sum(0) + 2 * ledger.houses + sold - bought,
        "bought": bought,
        "sold": sold,
        "building_income": ledger.houses * workers.pay,
        "trading_income": earned - spent,
        "net_tax": ledger.paid - ledger.paid.mean(),
        "wealth": workers.wealth,
        "labour": workers.labour,
        "utility": state.utility,
    }
    order = jnp.argsort(workers.pay)
    return {f"by_skill/{name}": values[order] for name, values in each.items()}
