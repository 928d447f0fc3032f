"""One world's state. Goods are 0 for stone and 1 for wood; sides are 0 to buy and 1 to sell."""

import equinox as eqx
from jax import Array

from coterie.envs.economy.saez import Saez

GOODS = ("Stone", "Wood")


class Workers(eqx.Module):
    """Leaves end in `[workers]`. Coin and goods include what open orders hold in escrow."""

    place: Array
    wealth: Array
    goods: Array  # [goods, workers]
    labour: Array
    pay: Array  # for a house
    skill: Array  # from which the pay follows
    bonus: Array  # the chance to collect two units


class Market(eqx.Module):
    orders: Array  # [goods, workers, slots], coded as `market` says
    history: Array  # [goods, prices]: a fading count of trades


class Taxes(eqx.Module):
    rates: Array  # [brackets]
    opening_wealth: Array  # [workers], as the period began
    last_income: Array
    last_rate: Array  # marginal
    sorted_income: Array  # last_income, ascending


class Ledger(eqx.Module):
    """Sums over the episode, which only metrics read."""

    houses: Array  # [workers]
    trades: Array  # [goods, sides, workers]
    turnover: Array  # the same, in coin
    income: Array  # [workers], without losses
    paid: Array
    effective_rate: Array  # over workers and collections
    rates: Array  # [brackets], over collections
    occupancy: Array


class Legacy(eqx.Module):
    """What outlasts an episode."""

    episodes: Array
    gainful_steps: Array
    pace: Array  # what one of this world's steps adds to those
    progress: Array  # the share of the run's horizon that is spent
    saez: Saez | None


class World(eqx.Module):
    time: Array
    tiles: Array  # laid out as `maps` says
    workers: Workers
    market: Market
    taxes: Taxes
    utility: Array  # [workers], as last rewarded
    welfare: Array
    ledger: Ledger
    legacy: Legacy


class Draws(eqx.Module):
    """All the chance in a step."""

    turn: Array  # [workers]: 0 for the first to move
    bonus: Array  # [workers], uniform
    regrowth: Array  # [sources], uniform
    rates: Array  # [brackets], uniform, while Saez has too few incomes
