"""One episode in the layout of the original's dense logs, which users' plotting code reads."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.rollout import Actor, step_keys
from coterie.envs.economy import maps, market, step
from coterie.envs.economy.env import Economy
from coterie.envs.economy.metrics import bracket_names
from coterie.envs.economy.state import GOODS, Draws, World

_ORDERS = [f"ContinuousDoubleAuction.{side}_{good}" for good in GOODS for side in ("Buy", "Sell")]
_MAPS = {
    "Stone": maps.STONE,
    "Wood": maps.WOOD,
    "House": maps.HOUSE,
    "Water": maps.WATER,
    "StoneSourceBlock": maps.STONE_SOURCE,
    "WoodSourceBlock": maps.WOOD_SOURCE,
}


class Entry(eqx.Module):
    state: World  # after the step
    choices: Array
    levels: Array
    turn: Array
    events: step.Events
    trades: market.Trade  # [rounds of matching, goods]


def logged_step(
    env: Economy, state: World, actions: dict[str, Array], draws: Draws
) -> tuple[World, Entry]:
    choices, levels = env.choices(actions)
    state, events = step.advance(env, state, choices, levels, draws)
    rounds = 2 * env.n_agents  # each trade takes an order of this step
    trades = lax.scan(lambda book, _: market.execute(env, book), events.book, length=rounds)[1]
    events = trees.replace(events, book=None)
    return state, Entry(state, choices, levels, draws.turn, events, trades)


def record(env: Economy, actor: Actor, memory: Any, key: Array) -> tuple[World, Entry]:
    """The first state of an episode, and an entry for each step, as `play_episode` plays it."""

    def one(carry: tuple[World, Any], time: Any) -> tuple[tuple[World, Any], Entry]:
        keys = step_keys(key, time)
        memory, actions = actor(carry[1], env.observe(carry[0]), keys[0])
        state, entry = logged_step(env, carry[0], actions, env.draw(keys[1]))
        return (state, memory), entry

    reset_key, key = jax.random.split(key)
    first = env.reset(reset_key)
    return first, lax.scan(one, (first, memory), np.arange(env.time_limit))[1]


def as_json(env: Economy, first: World, entries: Entry) -> dict[str, Any]:
    """Of what `record` gave, on the host."""
    states = jax.tree.map(lambda a, b: np.concatenate([a[None], b]), first, entries.state)
    free = jax.vmap(lambda x: market.holdings(env, x.workers, x.market.orders))(states)
    free, count = jax.device_get(free), len(entries.choices)
    steps = [trees.take(entries, t) for t in range(count)]
    gains = np.diff(np.column_stack([states.utility, states.welfare]), axis=0).tolist()
    names = [*map(str, range(env.n_agents)), "p"]
    log = {
        "world": [
            _world(env, tiles) if t % env.world_dense_log_frequency == 0 or t == count else {}
            for t, tiles in enumerate(states.tiles)
        ],
        "states": [_agents(env, *trees.take((states.workers, free), t)) for t in range(count + 1)],
        "actions": [_actions(env, entry) for entry in steps],
        "rewards": [dict(zip(names, row, strict=True)) for row in gains],
        "Build": [_builds(env, entry, states.workers.place[t]) for t, entry in enumerate(steps)],
        "Trade": _trades(env, entries.trades),
        "Gather": [_finds(env, entry) for entry in steps],
    }
    if env.tax_model != "free-market":
        log["PeriodicTax"] = [[] if x.state.time % env.period else _taxes(env, x) for x in steps]
    return log


def _world(env: Economy, tiles: np.ndarray) -> dict[str, Any]:
    tiles = env.land.unpadded(tiles)
    layers = {name: (1.0 * (tiles & bit > 0)).tolist() for name, bit in _MAPS.items()}
    owners = np.maximum((tiles >> maps.OWNER_SHIFT & 255) - maps.FIRST_ID, -1)
    return layers | {"House": {"owner": owners.tolist(), "health": layers["House"]}}


def _agents(env: Economy, workers: Any, free: Any) -> dict[str, Any]:
    def stock(coin: float, goods: Any) -> dict[str, float]:
        return {"Coin": float(coin), **dict(zip(GOODS, map(int, goods), strict=True))}

    held, nothing = workers.goods - free.goods, stock(0, (0, 0))
    return {
        str(i): {
            "loc": _loc(env, workers.place[i]),
            "inventory": stock(free.coin[i], free.goods[:, i]),
            "escrow": stock(round(workers.wealth[i] - free.coin[i]), held[:, i]),
            "endogenous": {"Labor": float(workers.labour[i])},
            "build_payment": float(workers.pay[i]),
            "build_skill": float(workers.skill[i]),
            "bonus_gather_prob": float(workers.bonus[i]),
        }
        for i in range(env.n_agents)
    } | {"p": {"inventory": nothing, "escrow": nothing, "endogenous": {}}}


def _actions(env: Economy, entry: Entry) -> dict[str, Any]:
    def taken(groups: list[str], choices: Array) -> dict[str, int]:
        return {name: x for name, x in zip(groups, choices.tolist(), strict=True) if x}

    brackets = [f"PeriodicBracketTax.TaxIndexBracket_{x}" for x in bracket_names(env.brackets)]
    workers = [taken(["Build", *_ORDERS, "Gather"], own) for own in entry.choices.T]
    return {str(i): own for i, own in enumerate(workers)} | {"p": taken(brackets, entry.levels)}


def _builds(env: Economy, entry: Entry, places: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"builder": i, "loc": _loc(env, places[i]), "income": float(entry.state.workers.pay[i])}
        for i in np.flatnonzero(entry.events.built).tolist()
    ]


def _finds(env: Economy, entry: Entry) -> list[dict[str, Any]]:
    found, places = entry.events.found.T, entry.state.workers.place
    return [
        {"agent": i, "resource": GOODS[good], "n": int(found[i, good]), "loc": _loc(env, places[i])}
        for i, good in sorted(np.argwhere(found).tolist(), key=lambda find: entry.turn[find[0]])
    ]


def _trades(env: Economy, trades: market.Trade) -> list[list[dict[str, Any]]]:
    columns = {"buyer": trades.buyer, "seller": trades.seller}
    for side, orders in (("bid", trades.bid), ("ask", trades.ask)):
        columns[side] = market.price_of(env, orders)
        columns[f"{side}_lifetime"] = market.age_of(orders)
    columns = jax.device_get(columns) | dict.fromkeys(("price", "cost", "income"), trades.price)
    by_step: list[list[dict[str, Any]]] = [[] for _ in trades.price]
    for time, good, turn in np.argwhere(trades.happens.swapaxes(1, 2)):
        figures = {name: int(values[time, turn, good]) for name, values in columns.items()}
        by_step[time].append({"commodity": GOODS[good], **figures})
    return by_step


def _taxes(env: Economy, entry: Entry) -> dict[str, Any]:
    taxes, paid = entry.state.taxes, entry.events.paid
    return {"schedule": taxes.rates.tolist(), "cutoffs": env.brackets.tolist()} | {
        str(i): {
            "income": income,
            "tax_paid": float(paid[i]),
            "marginal_rate": float(taxes.last_rate[i]),
            "effective_rate": float(paid[i]) / max(income, 1e-6),
            "lump_sum": float(paid.mean()),
        }
        for i, income in enumerate(taxes.last_income.tolist())
    }


def _loc(env: Economy, place: Any) -> list[int]:
    return list(env.land.row_and_column(int(place)))
