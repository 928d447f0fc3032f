"""How actions are numbered, and which are allowed."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core.spaces import Discrete, MultiDiscrete
from coterie.envs.economy import tax, world
from coterie.envs.economy.maps import WORKER_SHIFT
from coterie.envs.economy.market import Holdings
from coterie.envs.economy.options import Rules
from coterie.envs.economy.state import World


def worker_space(rules: Rules) -> Discrete | MultiDiscrete:
    return _space(_worker_groups(rules), rules.multi_action_mode_agents)


def planner_space(rules: Rules) -> Discrete | MultiDiscrete:
    if rules.tax_model != "planner":
        return Discrete(1)
    return _space(_planner_groups(rules), rules.multi_action_mode_planner)


def worker_choices(rules: Rules, actions: Array) -> Array:
    """`[groups, workers]`: to build, the four orders, and to move. 0 is nothing."""
    return _choices(_worker_groups(rules), rules.multi_action_mode_agents, actions)


def planner_choices(rules: Rules, actions: Array | None) -> Array:
    """For each bracket, a level plus 1, or 0 to keep its rate."""
    if actions is None or rules.tax_model != "planner":
        return jnp.zeros(len(rules.brackets), jnp.int32)
    return _choices(_planner_groups(rules), rules.multi_action_mode_planner, actions)[:, 0]


def worker_mask(rules: Rules, around: Array, free: Holdings) -> Array:
    """`around` is each worker's tile, and the four that it could move to."""
    groups = [world.may_build(around[:, 0], free.goods)[:, None]]
    affordable = free.coin[:, None] >= np.arange(rules.prices)
    for room, stock in zip(free.room[..., None] > 0, free.goods[..., None] > 0, strict=True):
        groups += [room & affordable, jnp.broadcast_to(room & stock, affordable.shape)]
    empty = around[:, 1:] >> WORKER_SHIFT == 0
    groups.append(empty & world.may_enter(around[:, 1:], world.ids(rules)[:, None]))
    return _mask(groups, rules.multi_action_mode_agents)


def planner_mask(rules: Rules, state: World) -> Array | None:
    if rules.tax_model != "planner":
        return None
    levels = tax.allowed_levels(rules, state.legacy) & (state.time % rules.period == 0)
    if rules.multi_action_mode_planner:
        return jnp.tile(jnp.append(True, levels), (1, len(rules.brackets)))
    return jnp.append(True, jnp.tile(levels, len(rules.brackets)))[None]


def _worker_groups(rules: Rules) -> np.ndarray:
    return np.array([1, *[rules.prices] * 4, 4], np.int32)


def _planner_groups(rules: Rules) -> np.ndarray:
    return np.full(len(rules.brackets), len(rules.levels), np.int32)


def _space(groups: np.ndarray, several: bool) -> Discrete | MultiDiscrete:
    return MultiDiscrete(tuple(groups + 1)) if several else Discrete(int(groups.sum()) + 1)


def _choices(groups: np.ndarray, several: bool, actions: Array) -> Array:
    choices = jnp.int32(actions.T if several else actions - (groups.cumsum() - groups)[:, None])
    return jnp.where((choices > 0) & (choices <= groups[:, None]), choices, 0)


def _mask(groups: list[Array], several: bool) -> Array:
    wait = jnp.ones((len(groups[0]), 1), bool)
    return jnp.hstack(
        [x for group in groups for x in (wait, group)] if several else [wait, *groups]
    )
