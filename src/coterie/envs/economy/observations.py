"""What workers and planner see in the original."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.core.spaces import Board, Box, Composite, Space
from coterie.envs.economy import market, tax, world
from coterie.envs.economy.maps import FIRST_ID, OWNER_SHIFT, WORKER_SHIFT
from coterie.envs.economy.market import Holdings
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import World


def worker_space(rules: Rules) -> Space:
    width = 10 * rules.prices + len(rules.brackets) + rules.n_agents + 13
    if rules.full_observability:
        return _space(rules, width, (6, rules.land.height, rules.land.width))
    side = 2 * rules.mobile_agent_observation_range + 1
    return _space(rules, width + 2, (7, side, side))


def planner_space(rules: Rules) -> Space:
    width = 6 * rules.prices + len(rules.brackets) + rules.n_agents + 9
    if not rules.planner_gets_spatial_info:
        return _space(rules, width, None, workers=Box(shape=(rules.n_agents, 6)))
    board = (6, rules.land.height, rules.land.width)
    return _space(rules, width, board, workers=Box(shape=(rules.n_agents, 8)))


def of_workers(rules: Rules, state: World, around: Array, free: Holdings) -> dict[str, Array]:
    workers, count = state.workers, rules.n_agents
    own = market.counts(rules, state.market.orders)
    shared = _Shared(rules, state, free)
    everyone = [trees.repeat(x, count) for x in (shared.prices, shared.history, shared.taxes)]
    parts = [
        *(workers.pay / rules.payment, workers.skill, own.sum(0) - own, everyone[0], own),
        *(everyone[1], workers.bonus, everyone[2], shared.rate, trees.repeat(shared.clock, count)),
        shared.inventory,
    ]
    if rules.full_observability:
        tiles, channels = trees.repeat(rules.land.unpadded(state.tiles), count), 6
    else:
        tiles, channels, parts = windows(rules, state), 7, [*parts, shared.position]
    board = jax.vmap(lambda tiles, me: _board(tiles, channels, me))(tiles, world.ids(rules))
    return {"board": board, "flat": columns(parts), "time": jnp.full(count, shared.time)}


def of_planner(rules: Rules, state: World, free: Holdings) -> dict[str, Array]:
    shared, taxes = _Shared(rules, state, free), state.taxes
    orders = market.counts(rules, state.market.orders).sum(0)
    flat = [orders, shared.prices, shared.history, shared.taxes, shared.clock, jnp.zeros(3)]
    each = [shared.rate, taxes.last_income / rules.period, taxes.last_rate, shared.inventory]
    seen = {"flat": jnp.float32(jnp.concatenate(flat)), "time": shared.time}
    if rules.planner_gets_spatial_info:
        seen["board"], each = _board(rules.land.unpadded(state.tiles), 6), [*each, shared.position]
    return trees.take(seen | {"workers": columns(each)}, None)


def windows(rules: Rules, state: World) -> Array:
    """`[workers, rows, columns]` of tiles."""
    land, reach = rules.land, rules.mobile_agent_observation_range
    grid = state.tiles.reshape(-1, land.stride)

    def window(place: Array) -> Array:
        corner = [index + land.margin - reach for index in land.row_and_column(place)]
        return lax.dynamic_slice(grid, corner, (2 * reach + 1,) * 2, allow_negative_indices=False)

    return jax.vmap(window)(state.workers.place)


def position(rules: Rules, state: World) -> Array:
    row, column = rules.land.row_and_column(state.workers.place)
    return jnp.stack([column / rules.land.width, row / rules.land.height], 1)


def columns(parts: list[Array]) -> Array:
    """Each is `[workers]` or `[workers, ...]`."""
    return jnp.hstack([jnp.float32(part).reshape(len(part), -1) for part in parts])


class _Shared:
    """The figures that both roles see."""

    def __init__(self, rules: Rules, state: World, free: Holdings) -> None:
        scaled, taxes, period = rules.allow_observation_scaling, state.taxes, rules.period
        scale, day = 0.01 if scaled else 1.0, state.time % period + 1
        income = state.workers.wealth - taxes.opening_wealth
        self.time = jnp.float32(state.time / (rules.time_limit if scaled else 1))
        self.clock = jnp.stack([day / period, self.time])
        self.prices = market.market_rates(state.market)
        self.history = scale * state.market.history.ravel()
        self.taxes = jnp.hstack(
            [taxes.rates, day == 1, day == period, taxes.sorted_income / period]
        )
        self.rate = tax.marginal_rate(rules.brackets, taxes.rates, income)
        self.inventory = scale * jnp.stack([free.coin, *free.goods], 1)
        self.position = position(rules, state)


def _space(rules: Rules, width: int, board: tuple[int, int, int] | None, **more: Any) -> Space:
    parts = {"flat": Box(shape=(width,)), "time": Box(shape=()), **more}
    if board:
        parts["board"] = Board(board[0], 2, *board[1:], ids=rules.n_agents + FIRST_ID)
    return Composite(parts)


def _board(tiles: Array, channels: int, me: Array | None = None) -> Array:
    """The map's channels, then house owners and workers by id. A worker's own id is 1."""
    shifts = np.array([*range(channels), OWNER_SHIFT, WORKER_SHIFT], np.int32)[:, None]
    board = trees.settled(tiles.ravel()) >> shifts & np.where(shifts < OWNER_SHIFT, 1, 255).astype(
        np.int32
    )
    board = jnp.uint8(board if me is None else jnp.where(board == me, 1, board))
    return trees.settled(board).reshape(-1, *tiles.shape)
