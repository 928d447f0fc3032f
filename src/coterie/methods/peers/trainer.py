"""Training a group of peers: all step together, and then each updates alone."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.layout import MEMBER, Layout, Work, per
from coterie.core.policy import Policy
from coterie.core.rollout import Ending
from coterie.learners.off_policy import Cue, Tick
from coterie.methods.base import Trainer
from coterie.methods.peers.cohort import Cohort, Moment, Peer
from coterie.methods.peers.epochs import Epochs
from coterie.methods.peers.group import Group
from coterie.methods.rows import episode_row, loss_row
from coterie.methods.team import Team, member_order


class PeersState(eqx.Module):
    cohorts: Annotated[tuple[Peer, ...], per(MEMBER)]
    advisers: tuple[Policy, ...]
    agent_values: Array  # [group]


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
            rates = cohort.split(layout).mine(jnp.array(cohort.rates))
            init = jax.vmap(functools.partial(cohort.init, layout))
            return init(cohort.numbers(layout), rates, cohort.keys(layout, key))

        values = jnp.full(self.options.group_size, self.options.initial_agent_value, jnp.float32)
        advisers = jax.tree.map(jnp.asarray, self.advisers)
        return PeersState(tuple(map(init_cohort, self.cohorts)), advisers, values)

    def timetable(self, clock: Clock) -> tuple[Moment, tuple[Cue, ...], tuple[Tick, ...]]:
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
        return Moment(advised, chooses, temperature), cues, ticks

    def advance(
        self, state: PeersState, tick: Any, key: Array, layout: Layout
    ) -> tuple[PeersState, Ending]:
        moments, cues, ticks = tick
        round_key, step_key, learn_key = jax.random.split(key, 3)
        networks = [peer.learner.networks for peer in state.cohorts]
        group = Group(self.cohorts, networks, state.advisers, layout, round_key)
        standing = ([peer.desk for peer in state.cohorts], state.agent_values)
        timeline = (moments, cues, jax.random.split(step_key, self.pace.train_freq))
        (desks, agent_values), transitions = lax.scan(
            lambda standing, now: group.step(standing, now), standing, timeline
        )

        peers, endings = [], []
        for index, (cohort, peer) in enumerate(zip(self.cohorts, state.cohorts, strict=True)):
            steps = jax.tree.map(lambda x: jnp.moveaxis(x, 0, 2), transitions[index])
            experience = steps.roles[cohort.role_name]  # [members, envs, time, 1]
            learn = functools.partial(cohort.learner.learn, layout=layout)
            learner, replay = jax.vmap(learn, (0, 0, 0, None, 0))(
                peer.learner, peer.replay, experience, ticks[index], cohort.keys(layout, learn_key)
            )
            peers.append(Peer(desks[index], learner, replay))
            endings.append(jax.vmap(group.envs.gather)(steps.ending))
        ending = group.everyone(endings)
        state = PeersState(tuple(peers), state.advisers, agent_values)
        return state, Ending(ending.length.T, ending.returns[..., 0].T)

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
            member_order(self.members),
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
