"""Past policies, the learners' records against them, and the choice of whom to meet next."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.methods.selfplay.options import LeagueOptions
from coterie.nets.policy import NetworkPolicy

EMPTY = -1


def snapshot_interval(rounds: np.ndarray, size: int) -> np.ndarray:
    """The least power of two whose multiples up to each round fit in the league."""
    return 2 ** np.frexp(rounds // size)[1].astype(np.int64)


def priority(record: Array, rule: str, hardness: float) -> Array:
    """f(x) of prioritised fictitious self-play, for a learner that scores x against an opponent."""
    return (1 - record) ** hardness if rule == "hard" else record * (1 - record)


class League(eqx.Module):
    """One side's history. The last place always holds its newest policy."""

    snapshots: NetworkPolicy  # [lineages, places]
    rounds: Array  # [places]: when each was taken, or EMPTY
    score: Array  # [learners' lineages, lineages, places]: wins, and half the draws
    bouts: Array

    @classmethod
    def empty(cls, policies: NetworkPolicy, lineages: int, size: int) -> Self:
        snapshots = jax.vmap(lambda policy: trees.repeat(policy, size + 1))(policies)
        records = jnp.zeros((lineages, lineages, size + 1))
        return cls(snapshots, jnp.full(size + 1, EMPTY, jnp.int32), records, records)

    def joined(self, policies: NetworkPolicy, now: Array, interval: Array) -> "League":
        """With `policies` as the newest, and on multiples of `interval` in a lasting place."""
        kept, newest = self.rounds[:-1], len(self.rounds) - 1
        spare = jnp.argmax(2 * (kept == EMPTY) + (kept % interval != 0))
        place = jnp.where(now % interval == 0, spare, newest)
        return League(
            jax.tree.map(
                lambda old, new: old.at[:, place].set(new).at[:, newest].set(new),
                self.snapshots,
                policies,
            ),
            self.rounds.at[place].set(now).at[newest].set(now),
            *(x.at[..., place].set(x[..., newest]) for x in (self.score, self.bouts)),
        )

    def spans(self, delta: float = 0.0) -> Array:
        """How many of the rounds from `delta` × now to now each place stands for."""
        rounds, now = jnp.asarray(self.rounds), self.rounds[-1]
        later = jnp.min(jnp.where(rounds > rounds[:, None], rounds, now + 1), 1)
        repeated = (rounds == now).at[-1].set(False)
        return jnp.where((rounds >= delta * now) & (rounds != EMPTY) & ~repeated, later - rounds, 0)

    def chances(self, options: LeagueOptions) -> Array:
        """`[learners' lineages, lineages, places]`. Each lineage is as likely as the next."""
        weights = jnp.broadcast_to(self.spans(options.delta), self.score.shape)
        if options.opponents != "uniform":
            record = (self.score + 1) / (self.bouts + 2)
            wanted = priority(record, options.opponents, options.hardness)
            weights = jnp.where(weights > 0, jnp.maximum(wanted, 1e-12), 0.0)
        return weights / weights.sum(-1, keepdims=True) / weights.shape[1]

    def recorded(self, met: "Pick", score: Array, bouts: Array) -> "League":
        """Add results that lead with the learner's lineage, unless their opponent has left."""
        present = (self.rounds[met.place] == met.round) | (met.place == len(self.rounds) - 1)
        present &= ~(met.limp | met.wild)
        learner: Any = np.indices(met.place.shape)[0]
        where = (learner, met.lineage, met.place)
        return trees.replace(
            self,
            score=self.score.at[where].add(present * score),
            bouts=self.bouts.at[where].add(present * bouts),
        )

    def faded(self, decay: float) -> "League":
        return trees.replace(self, score=decay * self.score, bouts=decay * self.bouts)

    def drawn(self, count: int, options: LeagueOptions, key: Array) -> "Pick":
        """`[learners' lineages, count]` opponents."""
        chances, shape = (
            self.chances(options).reshape(len(self.score), 1, -1),
            (len(self.score), count),
        )
        key, scripted_key = jax.random.split(key)
        flat = jax.random.categorical(key, jnp.log(chances), shape=shape)
        lineage, place = jnp.divmod(flat, len(self.rounds))
        limp, wild = jax.random.uniform(scripted_key, (2, *shape))
        return Pick(lineage, place, self.rounds[place], limp < options.limp, wild < options.wild)


class Pick(eqx.Module):
    lineage: Array
    place: Array
    round: Array
    limp: Array  # results against a limp or a wild guest go on no record
    wild: Array
