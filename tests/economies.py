"""Putting the original's recordings into our economy."""

import json

import jax
import jax.numpy as jnp
import numpy as np

from coterie.core import trees
from coterie.envs.economy import market, saez, step
from coterie.envs.economy.env import Economy
from coterie.envs.economy.maps import OWNER_SHIFT
from coterie.envs.economy.state import Draws, Workers


def opened(path):
    """The environment, the recording's JSON, and its arrays."""
    about = json.loads(path.with_suffix(".json").read_text())
    arrays = {
        name: x.astype(np.int32) if x.dtype.kind == "i" else x for name, x in np.load(path).items()
    }
    # A recorded map has any row of water in it already, and its workers are placed.
    given = {"env_layout_file": None, "map": about["map"], "idle_planner": True}
    return Economy(**about["config"] | given), about, arrays


def start(env, about, trace):
    workers = Workers(
        place=jnp.int32(env.land.place(*trace["pos"][0].T)),
        wealth=jnp.asarray(trace["coin"][0]),
        goods=jnp.int32(trace["goods"][0].T),
        labour=jnp.asarray(trace["labour"][0], float),
        pay=jnp.asarray(trace["build_pay"], float),
        skill=jnp.asarray(trace["build_skill"], float),
        bonus=jnp.asarray(trace["bonus_prob"], float),
    )
    legacy = step.new_legacy(env)
    legacy = trees.replace(
        legacy,
        episodes=legacy.episodes + about["episodes_done"],
        gainful_steps=legacy.gainful_steps + trace["warmup_count"][0],
    )
    if legacy.saez:
        known = trace["saez_buffer_start"].reshape(-1, 2)
        memory = trees.replace(
            legacy.saez,
            samples=jnp.pad(known, ((saez.KEPT - len(known), 0), (0, 0))),
            known=jnp.int32(len(known)),
            elasticity=jnp.asarray(trace["elasticity"][0]),
            mean_rates=jnp.asarray(trace["saez_mean_rates"][0]),
        )
        legacy = trees.replace(legacy, saez=memory)
    return step.begin(env, workers, legacy)


def inputs(env, trace):
    """Each step's actions and draws."""
    steps, (rows, columns) = len(trace["action"]), env.land.row_and_column(env.land.sources)
    planner = trace.get("planner_action", np.zeros(steps, np.int32))
    if planner.ndim == 2 and not env.multi_action_mode_planner:
        first = len(env.levels) * np.arange(planner.shape[1]) * (planner.shape[1] > 1)
        planner = np.sum((planner > 0) * (first + planner), 1)
    draws = Draws(
        turn=np.int32(np.argsort(trace["move_order"])),
        bonus=trace["bonus_u"],
        regrowth=trace["regrow_u"][:, rows, columns],
        rates=trace.get("saez_u", np.zeros((steps, 0))),
    )
    return {"worker": trace["action"], "planner": planner[:, None]}, draws


def replay(env, about, trace):
    """`[steps + 1]` states and views, and `[steps]` rewards."""

    def one(state, given):
        state, outcome = env.transition(state, *given)
        return state, (state, outcome.reward)

    @jax.jit
    def whole(first, given):
        later, rewards = jax.lax.scan(one, first, given)[1]
        states = trees.concatenate([trees.take(first, None), later])
        return states, jax.vmap(env.observe)(states), rewards

    return jax.device_get(whole(start(env, about, trace), inputs(env, trace)))


def as_recorded(env, states):
    """States under the recordings' names."""
    workers, orders, taxes = states.workers, states.market.orders, states.taxes
    free = jax.vmap(lambda *given: market.holdings(env, *given))(workers, orders)
    tiles = jax.vmap(env.land.unpadded)(states.tiles)
    prices, ages = np.asarray(market.price_of(env, orders)), np.asarray(market.age_of(orders))

    def book(held):
        table = np.full((*orders.shape[:3], env.order_duration), -1)
        table[(*np.nonzero(held)[:3], ages[held] - 1)] = prices[held]
        return table

    recorded = {
        "pos": np.stack(env.land.row_and_column(workers.place), -1),
        "coin": free.coin,
        "coin_escrow": workers.wealth - free.coin,
        "labour": workers.labour,
        "goods": free.goods.swapaxes(1, 2),
        "goods_escrow": (workers.goods - free.goods).swapaxes(1, 2),
        "resource": np.stack([tiles & 1, tiles >> 1 & 1], 1),
        "house_owner": np.maximum((tiles >> OWNER_SHIFT & 255) - 2, -1),
        "bids": book(orders > 0),
        "asks": book(orders < 0),
        "price_history": states.market.history,
        "rates": taxes.rates,
        "period_start_coin": taxes.opening_wealth,
        "last_income": taxes.last_income,
        "last_marginal_rate": taxes.last_rate,
        "utility": states.utility,
        "welfare": states.welfare,
        "warmup_count": states.legacy.gainful_steps,
    }
    if memory := states.legacy.saez:
        recorded |= {"elasticity": memory.elasticity, "saez_mean_rates": memory.mean_rates}
    return recorded
