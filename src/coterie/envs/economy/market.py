"""The continuous double auction.

An order is one integer, whose size is its rank: a better price first, then a greater age. Bids
are positive, asks negative, and an empty slot is 0.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.rollout import anywhere
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import Market, Workers

_PRICE_SHIFT = 14  # the bits below hold the age, plus 1
_HISTORY_FADE = 0.995


class Holdings(eqx.Module):
    """What open orders leave each worker."""

    coin: Array
    goods: Array  # [goods, workers]
    room: Array  # the same: orders that it may still place


class Trade(eqx.Module):
    """The next trade in one good."""

    happens: Array
    buyer: Array
    seller: Array
    bid: Array  # the order
    ask: Array
    price: Array


def new_market(rules: Rules) -> Market:
    slots = min(_most_orders(rules), 2 * rules.order_duration + 2)
    return Market(jnp.zeros((2, rules.n_agents, slots), jnp.int32), jnp.zeros((2, rules.prices)))


def price_of(rules: Rules, order: Array) -> Array:
    rank = abs(order) >> _PRICE_SHIFT
    return jnp.where(order < 0, rules.max_bid_ask - rank, rank)


def age_of(order: Array) -> Array:
    return (abs(order) & (1 << _PRICE_SHIFT) - 1) - 1


def holdings(rules: Rules, workers: Workers, orders: Array) -> Holdings:
    bid = over_slots(jnp.add, jnp.maximum(orders, 0) >> _PRICE_SHIFT)
    return Holdings(
        coin=workers.wealth - (bid[0] + bid[1]),
        goods=workers.goods - over_slots(jnp.add, jnp.int32(orders < 0)),
        room=_most_orders(rules) - over_slots(jnp.add, jnp.int32(orders != 0)),
    )


def over_slots(combine: Any, values: Array) -> Array:
    """Reducing along a short last axis is slow on a CPU, so it is written out."""
    if values.shape[-1] > 10:
        return combine.reduce(values, -1).astype(values.dtype)
    result = values[..., 0]
    for slot in range(1, values.shape[-1]):
        result = combine(result, values[..., slot])
    return result


def counts(rules: Rules, orders: Array) -> Array:
    """For each worker, its orders at each price: asks then bids, for stone then wood."""
    price = np.arange(rules.prices, dtype=np.int32)
    wanted = np.stack([price - rules.prices, price + 1])[:, None]
    level = (orders >> _PRICE_SHIFT) + (orders > 0)
    apart = 4 * rules.prices * np.arange(2, dtype=np.int32)[:, None]  # so that goods never match
    held = trees.settled((level + apart[..., None]).swapaxes(0, 1).reshape(rules.n_agents, 1, -1))
    return trees.settled(over_slots(jnp.add, jnp.int32(held == (wanted + apart).reshape(-1, 1))))


def market_rates(market: Market) -> Array:
    history = market.history
    return history @ np.arange(history.shape[1]) / jnp.maximum(history.sum(1), 0.001)


def place_orders(rules: Rules, orders: Array, free: Holdings, choice: Array) -> tuple[Array, Array]:
    """`choice` is `[goods, sides, workers]`: a price plus 1, or 0. Also gives the number placed."""
    coin, bids, asks = free.coin, [], []
    for good in range(2):
        bid, ask = choice[good] - 1
        buys = (bid >= 0) & (free.room[good] > 0) & (coin >= bid)
        sells = (ask >= 0) & (free.room[good] > buys) & (free.goods[good] > 0)
        coin -= buys * bid
        bids.append(buys * ((bid << _PRICE_SHIFT) + 1))
        asks.append(sells * ((ask - rules.max_bid_ask << _PRICE_SHIFT) - 1))
    new_bids, new_asks = jnp.stack(bids), jnp.stack(asks)
    slot, empty = jnp.arange(orders.shape[-1], dtype=jnp.int32), orders == 0
    first = over_slots(jnp.minimum, jnp.where(empty, slot, len(slot)))
    last = over_slots(jnp.maximum, jnp.where(empty, slot, -1))
    orders += (slot == first[..., None]) * new_bids[..., None]
    orders += (slot == last[..., None]) * new_asks[..., None]
    return orders, jnp.sum(jnp.int32(new_bids != 0) + (new_asks != 0), 0, jnp.int32)


def next_trade(rules: Rules, orders: Array) -> Trade:
    """For one good: the best bid that reaches another worker's ask, and the best such ask."""
    bids, asks = best_bids(orders), best_asks_of_others(orders)
    ask, seller = -(asks >> 8), 255 - (asks & 255)
    crosses = (bids > 0) & (ask < 0) & (price_of(rules, bids) >= price_of(rules, ask))
    best = jnp.max(_lower_index_first(crosses * bids))
    bid, buyer = best >> 8, 255 - (best & 255)
    buys = jnp.arange(len(bids)) == buyer
    ask, seller = jnp.min(buys * ask), jnp.max(buys * seller)
    price = price_of(rules, jnp.where(age_of(bid) > age_of(ask), bid, ask))
    return Trade(
        bid > 0, jnp.int32(buyer), jnp.int32(seller), jnp.int32(bid), jnp.int32(ask), price
    )


def best_bids(orders: Array) -> Array:
    return jnp.maximum(over_slots(jnp.maximum, orders), 0)


def best_asks_of_others(orders: Array) -> Array:
    return best_of_others(_lower_index_first(best_bids(-orders)))


def best_of_others(ranks: Array) -> Array:
    """For each worker, the highest of the others' ranks, which must all differ."""
    first = jnp.max(ranks)
    return jnp.where(ranks == first, jnp.max(jnp.where(ranks == first, 0, ranks)), first)


def best_prices(rules: Rules, orders: Array) -> Array:
    """For one good, `[2, workers]`: how good the others' best bid and ask are, from 0 for none."""
    ranks = jnp.stack([best_of_others(_lower_index_first(best_bids(x))) for x in (orders, -orders)])
    return jnp.where(ranks >> 8 > 0, (ranks >> 8 + _PRICE_SHIFT) + 1, 0) / rules.prices


def execute(rules: Rules, orders: Array) -> tuple[Array, Trade]:
    """Remove each good's next pair of orders."""
    trade = jax.vmap(lambda own: next_trade(rules, own))(orders)
    worker, each = jnp.arange(rules.n_agents)[:, None], trees.take(trade, np.s_[:, None, None])
    done = (worker == each.buyer) & (orders == each.bid)
    done |= (worker == each.seller) & (orders == each.ask)
    return jnp.where(done & each.happens, 0, orders), trade


def match(rules: Rules, market: Market) -> tuple[Market, Array, Array]:
    """Trade until no orders cross. Gives units and coin too, as `[goods, sides, workers]`."""

    def trade_once(carry: tuple[Array, Market, Array, Array]) -> tuple[Array, Market, Array, Array]:
        _, market, units, coin = carry
        orders, trade = execute(rules, market.orders)
        parties = jnp.stack([trade.buyer, trade.seller], 1)[..., None] == jnp.arange(rules.n_agents)
        parties &= trade.happens[:, None, None]
        sold = trade.happens[:, None] & (trade.price[:, None] == jnp.arange(rules.prices))
        market = Market(orders, market.history + sold)
        coin += parties * trade.price[:, None, None]
        return anywhere(trade.happens), market, units + parties, coin

    none = jnp.zeros((2, 2, rules.n_agents), jnp.int32)
    start = (jnp.array(True), Market(market.orders, _HISTORY_FADE * market.history), none, none)
    return lax.while_loop(lambda carry: carry[0], trade_once, start)[1:]


def aged(rules: Rules, orders: Array) -> Array:
    return jnp.where(age_of(orders) < rules.order_duration, orders + jnp.sign(orders), 0)


def _lower_index_first(ranks: Array) -> Array:
    return ranks << 8 | 255 - jnp.arange(len(ranks), dtype=jnp.int32)


def _most_orders(rules: Rules) -> int:
    return rules.max_num_orders or rules.order_duration
