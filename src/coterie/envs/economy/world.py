"""Work on the land: where workers start, and building, moving, collecting and regrowth."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.core import trees
from coterie.envs.economy.maps import (
    FIRST_ID,
    HOUSE,
    ON_MAP,
    OWNER_SHIFT,
    SOURCE,
    STONE,
    UNIT,
    WATER,
    WOOD,
    WORKER_SHIFT,
)
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import Draws, Workers

# The original's sampled estimates for four workers and a multiplier of 3, over the least pay.
_STANDARD_PAY = (1.1331640623590097, 1.3267112338979295, 1.6472372947006132, 2.2249614304395735)


def new_workers(rules: Rules, key: Array) -> Workers:
    count, most = rules.n_agents, rules.payment_max_skill_multiplier
    skill_key, bonus_key, place_key = jax.random.split(key, 3)
    if rules.ranked:
        rank = turns(jax.random.bits(skill_key, (count,), jnp.uint32))
        multiple = jnp.asarray(ranked_pay(count, most))[rank]
        skill = (multiple - 1) / max(most - 1, 1e-9)
        place = _ranked_places(rules, place_key)[rank]
    else:
        skill = _skills(rules.build_skill_dist, skill_key, count, tail=4, normal=(-1, 0.5))
        multiple = jnp.minimum(most, 1 + (most - 1) * skill)
        place = jax.random.choice(place_key, rules.land.dry, (count,), replace=False)
    if rules.build_skill_dist == "none":
        skill = multiple = jnp.ones(count)
    luck = _skills(rules.gather_skill_dist, bonus_key, count, tail=3, normal=(-2.022, 0.938))
    return Workers(
        place=place,
        wealth=jnp.zeros(count) + rules.starting_agent_coin,
        goods=jnp.zeros((2, count), jnp.int32),
        labour=jnp.zeros(count),
        pay=rules.payment * multiple,
        skill=skill,
        bonus=jnp.minimum(luck, 2) / 2,
    )


def new_tiles(rules: Rules, place: Array) -> Array:
    return jnp.asarray(rules.land.tiles).at[place].add(ids(rules) << WORKER_SHIFT)


def ids(rules: Rules) -> np.ndarray:
    return np.arange(rules.n_agents, dtype=np.int32) + FIRST_ID


def turns(bits: Array) -> Array:
    """A random permutation. Counting the smaller words is faster than sorting so few."""
    words = bits << 8 | jnp.arange(len(bits), dtype=jnp.uint32)
    return jnp.sum(words[:, None] < words, 0, jnp.int32)


@functools.cache
def ranked_pay(count: int, most: float) -> np.ndarray:
    """The expected lowest to highest of `count` draws of pay, as multiples of the least."""
    if (count, most) == (4, 3):
        return np.array(_STANDARD_PAY)
    share, rank = (np.arange(20_000) + 0.5) / 20_000, np.arange(count)[:, None]
    density = share**rank * (1 - share) ** (count - 1 - rank)  # of each order statistic
    return density @ np.minimum(most, 1 + (most - 1) * ((1 - share) ** -0.25 - 1)) / density.sum(1)


def is_plot(tile: Array) -> Array:
    return tile & (SOURCE | HOUSE | WATER | ON_MAP) == ON_MAP


def may_build(tile: Array, free_goods: Array) -> Array:
    return is_plot(tile) & (free_goods[0] > 0) & (free_goods[1] > 0)


def may_enter(tile: Array, worker_id: Array | np.ndarray) -> Array:
    """But for any worker on it."""
    owner = tile >> OWNER_SHIFT & 255
    return (tile & (WATER | ON_MAP) == ON_MAP) & ((owner == 0) | (owner == worker_id))


def at(tiles: Array, places: Array | np.ndarray) -> Array:
    return tiles.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def build(
    rules: Rules, tiles: Array, workers: Workers, wanted: Array, free_goods: Array
) -> tuple[Array, Workers, Array]:
    built = wanted & may_build(at(tiles, workers.place), free_goods)
    workers = trees.replace(
        workers,
        wealth=workers.wealth + built * workers.pay,
        goods=workers.goods - built,
        labour=workers.labour + built * rules.build_labor,
    )
    return _added(tiles, workers.place, built * (HOUSE | ids(rules) << OWNER_SHIFT)), workers, built


def gather(
    rules: Rules, tiles: Array, workers: Workers, move: Array, draws: Draws
) -> tuple[Array, Workers, Array]:
    """Move, collect and regrow. Also gives the units collected, `[goods, workers]`."""
    before, sources = workers.place, rules.land.sources
    target = before + at(jnp.asarray(rules.land.steps), move)
    place = _moved(before, target, may_enter(at(tiles, target), ids(rules)), draws.turn)
    unit = at(tiles, place) & UNIT
    found = jnp.stack([unit == STONE, unit == WOOD]) * (1 + jnp.int32(draws.bonus < workers.bonus))
    labour = (place != before) * rules.move_labor + (unit > 0) * rules.collect_labor
    marker = ids(rules) << WORKER_SHIFT
    tiles = _added(tiles, jnp.append(before, place), jnp.append(-marker, marker - unit))
    refill = (draws.regrowth < rules.resource_regen_prob) * (rules.land.tiles[sources] & UNIT)
    tiles = _added(tiles, sources, refill & ~at(tiles, sources))
    changes = {"place": place, "goods": workers.goods + found, "labour": workers.labour + labour}
    return tiles, trees.replace(workers, **changes), found


def _moved(place: Array, target: Array, passable: Array, turn: Array) -> Array:
    """One at a time, each to its target unless a worker stands there by then."""

    def take_turn(place: Array, now: Array) -> tuple[Array, None]:
        mover = (turn == now) & passable
        taken = jnp.any(place == jnp.max(mover * target))
        return jnp.where(mover & ~taken, target, place), None

    return lax.scan(take_turn, place, jnp.arange(len(place), dtype=jnp.int32))[0]


def _added(tiles: Array, places: Array | np.ndarray, amounts: Array) -> Array:
    return tiles.at[places].add(amounts, mode="promise_in_bounds", wrap_negative_indices=False)


def _skills(kind: str, key: Array, count: int, *, tail: int, normal: tuple[float, float]) -> Array:
    if kind == "pareto":  # NumPy's, which starts at 0
        return jax.random.pareto(key, tail, (count,)) - 1
    if kind == "lognormal":
        return jnp.exp(normal[0] + normal[1] * jax.random.normal(key, (count,)))
    return jnp.zeros(count)


def _ranked_places(rules: Rules, key: Array) -> Array:
    """From the lowest paid to the best."""
    count = rules.n_agents
    if not rules.is_split:
        return jnp.asarray(rules.land.corners(count))
    above = np.isin(np.arange(count)[::-1], rules.skill_rank_of_top_agents)
    places = jnp.zeros(count, jnp.int32)
    for own, tiles, side_key in zip(
        (above, ~above), rules.land.halves(), jax.random.split(key), strict=True
    ):
        places = places.at[own].set(jax.random.choice(side_key, tiles, (own.sum(),), replace=False))
    return places
