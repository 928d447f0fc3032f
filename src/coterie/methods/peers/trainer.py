"""Learners step together, and exchange observations, suggestions and verdicts but no weights."""

import functools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import View
from coterie.core.layout import BATCH, MEMBER, Layout, Work, per
from coterie.core.policy import Policy
from coterie.core.rollout import Ending, Transition
from coterie.learners.base import Networks
from coterie.learners.off_policy import Cue
from coterie.methods.base import Trainer
from coterie.methods.peers import ratings
from coterie.methods.peers.cohort import Cohort, Desk, Peer
from coterie.methods.peers.epochs import Epochs
from coterie.methods.team import Team, episode_row, in_member_order, loss_row


class PeersState(eqx.Module):
    cohorts: tuple[Peer, ...] = per(MEMBER)
    advisers: tuple[Policy, ...]
    agent_values: Array  # [group]


class Moment(eqx.Module):
    """What the timetable says about one step."""

    advised: Array
    chooses: Array
    temperature: Array  # [members]
    cues: tuple[Cue, ...]  # for each cohort


class PeersTrainer(Trainer):
    def __init__(self, cohorts: Sequence[Cohort], advisers: Sequence[Policy]) -> None:
        self.cohorts, self.advisers = tuple(cohorts), tuple(advisers)
        self.options, self.pace, self.env = cohorts[0].options, cohorts[0].learner, cohorts[0].env
        self.round_steps = self.pace.envs * self.pace.train_freq
        self.copies = self.options.members
        self.members = [cohort.members for cohort in cohorts]
        length = max(self.options.min_epoch_length, self.env.time_limit or 0)
        budget = self.options.max_peer_epochs if self.options.advice else 0
        self.epochs = Epochs(length, self.options.switch_ratio, budget)

    def work(self) -> list[Work]:
        def stacked(cohort: Cohort) -> Work:
            work, steps = cohort.learner.work(self.env, cohort.role), self.pace.train_freq
            return trees.replace(
                work,
                members=len(cohort.members),
                member_exchanges=3 * steps,
                batch_exchanges=work.batch_exchanges + steps,
            )

        return [stacked(cohort) for cohort in self.cohorts]

    def init(self, key: Array, layout: Layout) -> PeersState:
        def init_cohort(cohort: Cohort) -> Peer:
            rates = layout.split(MEMBER, len(cohort.members)).mine(jnp.array(cohort.rates))
            init = functools.partial(cohort.init, layout=layout)
            return jax.vmap(init)(_numbers(cohort, layout), rates, _keys(cohort, layout, key))

        values = jnp.full(self.options.group_size, self.options.initial_agent_value, jnp.float32)
        advisers = jax.tree.map(jnp.asarray, self.advisers)
        return PeersState(tuple(map(init_cohort, self.cohorts)), advisers, values)

    def timetable(self, clock: Clock) -> tuple[Moment, tuple[Any, ...]]:
        options, envs = self.options, self.pace.envs
        steps = clock.steps[:, None] + envs * np.arange(self.pace.train_freq)
        epoch = steps // self.epochs.length
        first_advised = np.array([-(-self.pace.learning_starts // envs) * envs])
        advised = self.epochs.is_peer(epoch) & (steps >= first_advised)
        so_far = self.epochs.peer_steps_before(steps) - self.epochs.peer_steps_before(first_advised)
        chooses = advised & (so_far // envs % options.follow_steps == 0)
        decay = np.exp(-epoch[..., None] * np.array(options.temperature_decay))
        temperature: Any = np.broadcast_to(
            options.temperature * decay, (*steps.shape, options.members)
        )
        cues, ticks = zip(
            *(cohort.learner.timetable(clock) for cohort in self.cohorts), strict=True
        )
        return Moment(advised, chooses, temperature, cues), ticks

    def advance(
        self, state: PeersState, tick: Any, key: Array, layout: Layout
    ) -> tuple[PeersState, Ending]:
        (moments, ticks), (noise_key, step_key, learn_key) = tick, jax.random.split(key, 3)
        networks = [peer.learner.networks for peer in state.cohorts]

        def step(carry: tuple[list[Desk], Array], now: tuple[Moment, Array]) -> Any:
            (desks, agent_values), (moment, key) = carry, now
            advice_key, key = jax.random.split(key)
            advice = self._advice(networks, state.advisers, desks, advice_key, noise_key, layout)
            outcomes = [
                self._follow(*each, advice, agent_values, moment, key, layout)
                for each in zip(self.cohorts, networks, desks, moment.cues, strict=True)
            ]
            desks, transitions, votes = map(list, zip(*outcomes, strict=True))
            verdicts, advised = self._everyone(votes, layout)
            # Each learner that was advised brings one update; they are taken as one larger step.
            rate = -jnp.expm1(advised.sum() * np.log1p(-min(self.options.rating_rate, 1 - 1e-9)))
            pooled = jax.tree.map(lambda part: part.sum(0), verdicts)
            return (desks, ratings.rated(agent_values, pooled, rate)), transitions

        start = ([peer.desk for peer in state.cohorts], state.agent_values)
        step_keys = jax.random.split(step_key, self.pace.train_freq)
        (desks, agent_values), transitions = lax.scan(step, start, (moments, step_keys))

        peers, endings = [], []
        for cohort, peer, desk, steps, tick in zip(
            self.cohorts, state.cohorts, desks, transitions, ticks, strict=True
        ):
            steps = jax.tree.map(lambda x: jnp.moveaxis(x, 0, 2), steps)  # [members, envs, time]
            learn = jax.vmap(
                functools.partial(cohort.learner.learn, layout=layout), (0, 0, 0, None, 0)
            )
            experience, keys = steps.roles[cohort.role_name], _keys(cohort, layout, learn_key)
            peers.append(Peer(desk, *learn(peer.learner, peer.replay, experience, tick, keys)))
            endings.append(jax.vmap(layout.split(BATCH, self.pace.envs).gather)(steps.ending))
        ending = self._everyone(endings, layout)
        state = PeersState(tuple(peers), state.advisers, agent_values)
        return state, Ending(ending.length.T, ending.returns[..., 0].T)

    def _advice(
        self,
        networks: Sequence[Networks],
        advisers: Sequence[Policy],
        desks: Sequence[Desk],
        key: Array,
        round_key: Array,
        layout: Layout,
    ) -> Array:
        """What each adviser would do in each learner's place: `[learners, envs, group]`."""
        views = self._everyone([self._views(desk) for desk in desks], layout)
        askers, envs = jnp.arange(self.options.members), layout.split(BATCH, self.pace.envs)

        def from_learner(cohort: Cohort, member: Array, networks: Networks, *keys: Array) -> Array:
            def to_asker(asker: Array, views: View) -> Array:
                suggest = jax.vmap(cohort.suggest, (None, 0, None, 0, 0, None))
                return suggest(networks, views, asker == member, *map(envs.keys, keys), asker)

            return jax.vmap(to_asker)(askers, views)

        def from_adviser(number: int, adviser: Policy) -> Array:
            def suggest(view: View, key: Array) -> Array:
                return adviser.act(None, view, key=key, greedy=not self.options.noisy_advice)[1]

            keys = jax.vmap(envs.keys)(
                jax.random.split(jax.random.fold_in(key, number), len(askers))
            )
            return self.cohorts[0].role.action.clip(jax.vmap(jax.vmap(suggest))(views, keys))[None]

        learned = [
            jax.vmap(functools.partial(from_learner, cohort))(
                _numbers(cohort, layout),
                stack,
                _keys(cohort, layout, key),
                _keys(cohort, layout, round_key),
            )
            for cohort, stack in zip(self.cohorts, networks, strict=True)
        ]
        given = [from_adviser(*each) for each in enumerate(advisers, self.options.members)]
        return jnp.moveaxis(jnp.concatenate([self._everyone(learned, layout), *given]), 0, 2)

    def _follow(
        self,
        cohort: Cohort,
        networks: Networks,
        desks: Desk,
        cue: Cue,
        advice: Array,
        agent_values: Array,
        moment: Moment,
        key: Array,
        layout: Layout,
    ) -> tuple[Desk, Transition, tuple[ratings.Verdict, Array]]:
        """One step of a cohort's learners, and their votes on the agent values."""
        envs = layout.split(BATCH, self.pace.envs)

        def follow(member: Array, networks: Networks, desk: Desk, views: View, key: Array) -> Any:
            choice_key, step_key, rating_key = jax.random.split(key, 3)
            suggestions, temperature = advice[member], moment.temperature[member]
            choose = functools.partial(
                cohort.choose, member, networks, desk.trust, agent_values, temperature
            )
            following = lax.cond(
                moment.chooses,
                lambda: jax.vmap(choose)(views, suggestions, envs.keys(choice_key)),
                lambda: desk.following,
            )
            heeded = suggestions[
                jnp.arange(envs.local), jnp.where(moment.advised, following, member)
            ]
            carry, transition, overruled = jax.vmap(cohort.step, (None, 0, 0, None, 0))(
                networks, desk.carry, heeded, cue, envs.keys(step_key)
            )
            steps = trees.take(transition.roles[cohort.role_name], np.s_[:, 0])
            steps, advisers, advised = envs.gather(
                (steps, following, moment.advised & ~overruled & ~steps.failed)
            )
            desk = trees.replace(desk, carry=carry, following=following)
            desk, verdict = cohort.rate(networks, desk, steps, advisers, advised, rating_key)
            return desk, transition, (verdict, advised.any())

        keys = _keys(cohort, layout, key)
        return jax.vmap(follow)(_numbers(cohort, layout), networks, desks, self._views(desks), keys)

    def _views(self, desks: Desk) -> View:
        return trees.take(desks.carry.episode.views[self.cohorts[0].role_name], np.s_[:, :, 0])

    def _everyone(self, parts: Sequence[trees.Tree], layout: Layout) -> trees.Tree:
        """From each cohort's members on this device to all learners, in order."""
        splits = [layout.split(MEMBER, len(members)) for members in self.members]
        gathered = [split.gather(part) for split, part in zip(splits, parts, strict=True)]
        return in_member_order(gathered, self.members)

    def teams(self, state: PeersState) -> tuple[Team, ...]:
        return tuple(
            Team(
                peer.learner.networks, cohort.members, cohort.role_name, cohort.role, cohort.learner
            )
            for cohort, peer in zip(self.cohorts, state.cohorts, strict=True)
        )

    def adopt(self, state: PeersState, teams: Sequence[Team]) -> PeersState:
        peers = (
            trees.replace(peer, learner=team.learner.adopt(peer.learner, team.networks))
            for peer, team in zip(state.cohorts, teams, strict=True)
        )
        return trees.replace(state, cohorts=tuple(peers))

    def metrics(self, state: PeersState, history: Sequence[Row]) -> Row:
        desks, order = (
            [peer.desk for peer in state.cohorts],
            np.argsort(np.concatenate(self.members)),
        )
        records = [desk.carry.record for desk in desks]
        returns = np.concatenate([record.returns.mean((1, 2)) for record in records])[order]
        follows = np.concatenate([desk.follows.count for desk in desks])[order].astype(np.int64)
        last = history[-1] if history else {"follows": 0, "follows_total": 0}
        return {
            **episode_row(returns, records, self.copies),
            **loss_row([peer.learner for peer in state.cohorts], self.members),
            "trust": np.concatenate([desk.trust for desk in desks])[order],
            "agent_values": state.agent_values,
            "follows": follows + (0 if "eval/return" in last else last["follows"]),
            "follows_total": follows + last["follows_total"],
        }


def _numbers(cohort: Cohort, layout: Layout) -> Array:
    """The group's numbers for this device's members of the cohort."""
    return layout.split(MEMBER, len(cohort.members)).mine(jnp.array(cohort.members))


def _keys(cohort: Cohort, layout: Layout, key: Array) -> Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, _numbers(cohort, layout))
