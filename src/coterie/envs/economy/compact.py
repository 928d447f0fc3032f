"""A digest of what each role sees in the original, which a small network can learn from.

A worker's has one length for any map, brackets and number of workers, so its policy moves
between worlds. It also holds the way to the nearest sources, which never changes.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.spaces import Box
from coterie.envs.economy import market, tax, welfare, world
from coterie.envs.economy.maps import STONE, WOOD
from coterie.envs.economy.market import Holdings
from coterie.envs.economy.observations import columns, position, windows
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import World

_BANDS = np.array([0, 1, 4, 8, 16, 32])  # of income, in units of the least pay for a house
_SCENT_FADE = 0.4  # for each step away from a unit


def worker_space(rules: Rules) -> Box:
    return Box(shape=(54,))


def planner_space(rules: Rules) -> Box:
    return Box(shape=(len(rules.brackets) + 14,))


def of_workers(rules: Rules, state: World, around: Array, free: Holdings) -> Array:
    workers, taxes, orders = state.workers, state.taxes, state.market.orders
    income, bands = workers.wealth - taxes.opening_wealth, rules.payment * _BANDS
    owed, with_house, by_band = (
        tax.due(rules.brackets, taxes.rates, x) for x in (income, income + workers.pay, bands)
    )
    shared = jnp.hstack(
        [
            jnp.diff(by_band) / np.diff(bands),
            market.market_rates(state.market) / rules.max_bid_ask,
            _clock(rules, state),
            _damped(rules, taxes.last_income.mean()),
        ]
    )
    best = jax.vmap(lambda own: market.best_prices(rules, own))(orders)
    bids = market.over_slots(jnp.add, jnp.int32(orders > 0))
    stock = jnp.log1p(1.0 * jnp.concatenate([free.goods, workers.goods - free.goods, bids]))
    return columns(
        [
            _scents(rules, state),
            world.at(jnp.asarray(_bearings(rules)), workers.place),
            world.is_plot(around),
            position(rules, state),
            jnp.concatenate([stock, free.goods > 0, best.reshape(4, -1)]).T,
            jnp.stack([workers.pay / rules.payment - 1, (with_house - owed) / workers.pay], 1),
            jnp.stack([_damped(rules, x) for x in (workers.wealth, income, owed)], 1),
            trees.repeat(shared, rules.n_agents),
        ]
    )


def of_planner(rules: Rules, state: World, free: Holdings) -> Array:
    wealth, taxes = state.workers.wealth, state.taxes
    income = wealth - taxes.opening_wealth
    owed = tax.due(rules.brackets, taxes.rates, income)
    amounts = jnp.stack([wealth, income, owed, taxes.last_income])
    spread = _damped(rules, jnp.append(amounts.mean(1), amounts.max(1)))
    after = wealth - owed + owed.mean()
    relief = (welfare.equality(after) - welfare.equality(wealth)) * wealth.mean()
    figures = [welfare.equality(wealth), _damped(rules, relief), tax.cap(rules, state.legacy)]
    opens = state.time % rules.period == 0
    return jnp.float32(jnp.hstack([taxes.rates, spread, *figures, opens, _clock(rules, state)]))[
        None
    ]


def _scents(rules: Rules, state: World) -> Array:
    """`[workers, goods, 5]`: how near the units in sight are, and what each move adds."""
    reach = rules.mobile_agent_observation_range
    rows, across = np.indices((2 * reach + 1,) * 2).reshape(2, -1, 1) - reach
    distance = abs(rows - np.array([0, 0, 0, -1, 1])) + abs(across - np.array([0, -1, 1, 0, 0]))
    tiles = windows(rules, state).reshape(rules.n_agents, 1, -1)
    units = jnp.float32(tiles & np.array([[STONE], [WOOD]], np.int32) > 0)
    scent = jnp.log(units @ np.float32(_SCENT_FADE**distance) + 1e-5)
    return jnp.where(np.arange(5) == 0, 1 + scent / 6, scent - scent[..., :1])


def _bearings(rules: Rules) -> np.ndarray:
    """`[tiles, goods, 5]`: how far the nearest source is, and how much nearer after each move."""
    land = rules.land
    walks = land.walks[land.dry[:, None] + land.steps].swapaxes(1, 2)
    table = np.zeros((len(land.tiles), 2, 5), np.float32)
    table[land.dry] = np.clip(walks[..., :1] - walks, -1, 1) / 2
    table[land.dry, :, 0] = np.log1p(walks[..., 0]) / 2
    return table


def _clock(rules: Rules, state: World) -> Array:
    return jnp.stack([state.time % rules.period / rules.period, state.time / rules.time_limit])


def _damped(rules: Rules, coin: Array) -> Array:
    return jnp.sign(coin) * jnp.log1p(abs(coin) / rules.payment) / 2
