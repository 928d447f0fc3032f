"""Who sits where. Environments are grouped into tables, and a table's bouts share their players."""

import math
from dataclasses import dataclass
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.errors import UserError
from coterie.methods.selfplay.league import League, Pick
from coterie.methods.selfplay.options import LeagueOptions
from coterie.nets.policy import NetworkPolicy


@dataclass(frozen=True)
class Tables:
    """First the tables with two live seats, then those with a guest in seat 0, then in seat 1."""

    live: int
    guests: int  # for each seat

    @classmethod
    def of(cls, options: LeagueOptions, envs: int) -> Self:
        if options.latest == 1:
            if options.lineages > 1:
                raise UserError("method.lineages never meet with method.latest=1. Use seeds.")
            return cls(1, 0)
        least = 3 if options.latest else 2
        fitting = [n for n in range(least, options.tables + 1) if envs % n == 0]
        fitting = [n for n in fitting if options.latest or n % 2 == 0]
        if not fitting:
            raise UserError(
                f"learner.envs={envs} cannot be divided among {least} to method.tables="
                f"{options.tables} tables. Try envs={math.ceil(envs / 8) * 8} and tables=8."
            )
        count = fitting[-1]
        guests = int(np.clip(round((1 - options.latest) * count / 2), 1, (count - least + 2) // 2))
        return cls(count - 2 * guests, guests)

    @property
    def count(self) -> int:
        return self.live + 2 * self.guests

    def hosting(self, seat: int) -> slice:
        """The tables with a guest in this seat."""
        return slice(self.live + seat * self.guests, self.live + (seat + 1) * self.guests)

    def learning(self, seats: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The tables and seats of the chairs in which a policy that plays `seats` learns."""
        live = np.ones((self.count, 2), bool)
        live[self.hosting(0), 0] = live[self.hosting(1), 1] = False
        chairs = np.argwhere(live & np.isin([0, 1], seats))
        return chairs[:, 0], chairs[:, 1]


class Visitors(eqx.Module):
    """The league's players in one seat, `[lineages, tables]`.

    An opponent stays for a whole bout, and bouts end at different times. So a table has two
    guests: new bouts meet the newer, and a third is drawn only once the older has no bouts left.
    """

    policies: tuple[NetworkPolicy, NetworkPolicy]
    picks: tuple[Pick, Pick]
    newer: Array  # which of the two

    @classmethod
    def blank(cls, league: League, tables: int) -> Self:
        zeros = jnp.zeros((len(league.score), tables), jnp.int32)
        policies, pick = (
            trees.take(league.snapshots, (zeros, zeros)),
            Pick(zeros, zeros, zeros, zeros > 0, zeros > 0),
        )
        return cls((policies, policies), (pick, pick), zeros > 0)

    def renewed(self, league: League, pick: Pick, free: Array) -> "Visitors":
        """With `pick` in place of the older guest, at the tables that are `free` of it."""
        arrival = (trees.take(league.snapshots, (pick.lineage, pick.place)), pick)
        first, second = (
            trees.select(free & (self.newer != index), arrival, held)
            for index, held in enumerate(zip(self.policies, self.picks, strict=True))
        )
        return Visitors((first[0], second[0]), (first[1], second[1]), self.newer ^ free)


def seated(live: trees.Tree, guest: trees.Tree, tables: Tables, seat: int) -> trees.Tree:
    """One seat's player at every table of one lineage."""
    return jax.tree.map(
        lambda all_, some: all_.at[tables.hosting(seat)].set(some),
        trees.repeat(live, tables.count),
        guest,
    )
