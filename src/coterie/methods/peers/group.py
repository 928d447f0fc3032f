"""One step of the whole group. Members exchange observations, suggestions and votes, no weights."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from coterie.core import trees
from coterie.core.env import View
from coterie.core.layout import BATCH, Layout, Split
from coterie.core.policy import Policy
from coterie.core.rollout import Transition
from coterie.learners.base import Networks
from coterie.learners.off_policy import Cue
from coterie.methods.peers import ratings
from coterie.methods.peers.cohort import Cohort, Counsel, Desk, Moment
from coterie.methods.team import in_member_order
from coterie.nets.heads import StateDependentHead

Standing = tuple[list[Desk], Array]  # each cohort's desks, and the agent values


@dataclass(frozen=True)
class Group:
    """The members during one round, in which no weights change, as one device sees them."""

    cohorts: Sequence[Cohort]
    networks: Sequence[Networks]
    advisers: Sequence[Policy]
    layout: Layout
    round_key: Array

    @property
    def envs(self) -> Split:
        return self.layout.split(BATCH, self.cohorts[0].learner.envs)

    def step(
        self, standing: Standing, now: tuple[Moment, Sequence[Cue], Array]
    ) -> tuple[Standing, list[Transition]]:
        (desks, agent_values), (moment, cues, key) = standing, now
        advice_key, key = jax.random.split(key)
        counsel = Counsel(self._suggestions(desks, advice_key), agent_values, moment)
        outcomes = []
        for cohort, networks, desk, cue in zip(
            self.cohorts, self.networks, desks, cues, strict=True
        ):
            follow = jax.vmap(functools.partial(cohort.follow, self.envs, counsel, cue))
            numbers, keys = cohort.numbers(self.layout), cohort.keys(self.layout, key)
            outcomes.append(follow(numbers, networks, desk, keys))
        desks, transitions, ballots = map(list, zip(*outcomes, strict=True))

        votes = self.everyone(ballots)
        pooled = jax.tree.map(lambda part: part.sum(0), votes.credit)
        # Each learner that was advised brings one update; they are taken as one larger step.
        rate = 1 - (1 - self.cohorts[0].options.rating_rate) ** votes.advised.sum()
        return (desks, ratings.rated(agent_values, pooled, rate)), transitions

    def everyone(self, parts: Sequence[trees.Tree]) -> trees.Tree:
        """From each cohort's members on this device to all the learners, in order."""
        pairs = zip(self.cohorts, parts, strict=True)
        gathered = [cohort.split(self.layout).gather(part) for cohort, part in pairs]
        return in_member_order(gathered, [cohort.members for cohort in self.cohorts])

    def _suggestions(self, desks: Sequence[Desk], key: Array) -> Array:
        """What each member would do in each learner's place: `[learners, envs, group]`."""
        pairs = zip(self.cohorts, desks, strict=True)
        views = self.everyone([jax.vmap(cohort.views)(desk) for cohort, desk in pairs])
        learned = [
            self._from_cohort(cohort, networks, views, key)
            for cohort, networks in zip(self.cohorts, self.networks, strict=True)
        ]
        numbered = enumerate(self.advisers, len(views.active))
        given = [self._from_adviser(number, adviser, views, key) for number, adviser in numbered]
        return jnp.moveaxis(jnp.concatenate([self.everyone(learned), *given]), 0, 2)

    def _from_cohort(self, cohort: Cohort, networks: Networks, views: View, key: Array) -> Array:
        suggest = jax.vmap(cohort.suggest, (None, None, None, 0, 0))  # in each environment
        suggest = jax.vmap(suggest, (None, None, 0, 0, None))  # to each asker
        suggest = jax.vmap(suggest, (0, 0, None, None, 0))  # from each member
        keys = [
            jax.vmap(self.envs.keys)(cohort.keys(self.layout, k)) for k in (key, self.round_key)
        ]
        askers = jnp.arange(len(views.active))
        return suggest(cohort.numbers(self.layout), networks, askers, views, (keys[0], keys[1]))

    def _from_adviser(self, number: int, adviser: Policy, views: View, key: Array) -> Array:
        def suggest(view: View, key: Array) -> Array:
            return adviser.act(None, view, key=key, greedy=not cohort.options.noisy_advice)[1]

        cohort = self.cohorts[0]
        if trees.nodes(adviser, StateDependentHead):
            key = self.round_key
        keys = jax.random.split(jax.random.fold_in(key, number), len(views.active))
        actions = jax.vmap(jax.vmap(suggest))(views, jax.vmap(self.envs.keys)(keys))
        return cohort.role.action.clip(actions)[None]
