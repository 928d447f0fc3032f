"""The start of an episode, and the phases of one step in their order."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from coterie.core import trees
from coterie.core.rollout import anywhere
from coterie.envs.economy import market, saez, tax, welfare, world
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import Draws, Ledger, Legacy, Market, Workers, World


class Events(eqx.Module):
    """What a step did, for dense logs."""

    built: Array  # [workers]
    book: Array  # the orders, as matching began
    found: Array  # [goods, workers]
    paid: Array  # [workers]


def new_legacy(rules: Rules) -> Legacy:
    """Outside training, `phase_one` and `tax_ramp` are over."""
    memory = saez.new_saez(rules.brackets) if rules.tax_model == "saez" else None
    return Legacy(jnp.zeros(()), jnp.zeros(()), jnp.ones(()), jnp.ones(()), memory)


def begin(rules: Rules, workers: Workers, legacy: Legacy) -> World:
    count, brackets = rules.n_agents, jnp.zeros(len(rules.brackets))
    each, by_trade = jnp.zeros(count), jnp.zeros((2, 2, count), jnp.int32)
    ledger = Ledger(jnp.int32(each), by_trade, by_trade, each, each, each[0], brackets, brackets)
    return World(
        jnp.int32(0),
        world.new_tiles(rules, workers.place),
        workers,
        market.new_market(rules),
        tax.new_taxes(rules, workers.wealth, legacy),
        *_valued(rules, workers, legacy),
        ledger,
        legacy,
    )


def advance(
    rules: Rules, state: World, choices: Array, levels: Array, draws: Draws
) -> tuple[World, Events]:
    """`choices` are the workers', and `levels` the planner's, as `actions` gives them."""
    free = market.holdings(rules, state.workers, state.market.orders)
    tiles, workers, built = world.build(
        rules, state.tiles, state.workers, choices[0] > 0, free.goods
    )
    free = market.Holdings(free.coin + built * workers.pay, free.goods - built, free.room)
    book, placed = market.place_orders(
        rules, state.market.orders, free, choices[1:5].reshape(2, 2, -1)
    )
    matched, units, coin = market.match(rules, Market(book, state.market.history))
    workers = trees.replace(
        workers,
        wealth=workers.wealth + (coin[0, 1] + coin[1, 1] - coin[0, 0] - coin[1, 0]),
        goods=workers.goods + units[:, 0] - units[:, 1],
        labour=workers.labour + placed * rules.order_labor,
    )
    tiles, workers, found = world.gather(rules, tiles, workers, choices[5], draws)
    old = state.ledger
    ledger = trees.replace(
        old, houses=old.houses + built, trades=old.trades + units, turnover=old.turnover + coin
    )
    after = Market(market.aged(rules, matched.orders), matched.history)
    state = trees.replace(state, tiles=None, workers=workers, market=after, ledger=ledger)
    state, paid = _taxed(rules, state, levels, draws)
    return trees.replace(_rewarded(rules, state), tiles=tiles), Events(built, book, found, paid)


def _taxed(rules: Rules, state: World, levels: Array, draws: Draws) -> tuple[World, Array]:
    day, unpaid = state.time % rules.period, jnp.zeros(rules.n_agents)
    opens, closes = day == 0, day == rules.period - 1

    def on_tax_day(state: World) -> tuple[World, Array]:
        rates, legacy = tax.opened(rules, state, levels, draws.rates)
        opened = trees.replace(state, taxes=trees.replace(state.taxes, rates=rates), legacy=legacy)
        state = trees.select(opens, opened, state)
        return trees.select(closes, tax.collected(rules, state), (state, unpaid))

    return lax.cond(anywhere(opens | closes), on_tax_day, lambda same: (same, unpaid), state)


def _rewarded(rules: Rules, state: World) -> World:
    legacy = state.legacy
    utility, social = _valued(rules, state.workers, legacy)
    gainful = legacy.gainful_steps + legacy.pace * (jnp.sum(utility - state.utility) > 0)
    legacy = trees.replace(legacy, gainful_steps=gainful)
    return trees.replace(state, time=state.time + 1, utility=utility, welfare=social, legacy=legacy)


def _valued(rules: Rules, workers: Workers, legacy: Legacy) -> tuple[Array, Array]:
    cost, kind = welfare.labour_cost(rules, legacy), rules.planner_reward_type
    utility = welfare.utility(workers.wealth, workers.labour, rules.isoelastic_eta, cost)
    return utility, welfare.welfare(kind, workers.wealth, utility, rules.mixing_weight_gini_vs_coin)
