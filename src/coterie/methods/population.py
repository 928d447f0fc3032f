"""A base for methods whose members learn apart, with any learner, and meet now and then."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from pydantic import Field

from coterie.analysis.history import Row
from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env
from coterie.core.layout import BATCH, MEMBER, Layout, Split, Work, per
from coterie.core.options import Count, Steps
from coterie.core.rollout import Carry, Ending
from coterie.learners.base import Learner, LearnerState
from coterie.methods.apart import Apart, begin_apart, practise_apart
from coterie.methods.base import LoadMember, Trainer, lone_role
from coterie.methods.rows import episode_row, loss_row
from coterie.methods.team import Team


class Population(Apart):
    """Members learn in their own copies of a task. A subclass says what happens when they meet."""

    members: Annotated[Count, Field(le=1024)] = 4
    """Learners, each in its own copy of the task."""
    meet_every: Steps = 10_000
    """Steps of each member between two meetings."""

    @abstractmethod
    def meet(self, learners: LearnerState, returns: Array, key: Array) -> LearnerState:
        """The members after a meeting, by a function that JAX can compile.

        Leaves lead with `[members]`. `returns` are the means over the episodes that each has ended
        since the last meeting, and NaN for one that has ended none.
        """

    def trainer(self, env: Env, learner: Learner, load_member: LoadMember) -> Trainer:
        return PopulationTrainer(self, env, learner)


class Member(eqx.Module):
    carry: Annotated[Carry, per(BATCH)]
    learner: LearnerState
    store: Any
    earned: Array  # by the episodes since the last meeting; a Tally would be cleared by logging
    episodes: Array


class PopulationState(eqx.Module):
    members: Annotated[Member, per(MEMBER)]


class PopulationTrainer(Trainer):
    def __init__(self, method: Population, env: Env, learner: Learner) -> None:
        self.method, self.env, self.learner = method, env, learner
        self.role_name, self.role = lone_role(env, type(method).__name__)
        learner.check(env, self.role)
        self.copies, self.round_steps = method.members, learner.envs * learner.round_length

    def work(self) -> list[Work]:
        return [trees.replace(self.learner.work(self.env, self.role), members=self.copies)]

    def init(self, key: Array, layout: Layout) -> PopulationState:
        def member(key: Array) -> Member:
            env_key, weight_key = jax.random.split(key)
            learner = self.learner.init(self.role, weight_key)
            env_keys = layout.split(BATCH, self.learner.envs).keys(env_key)
            carry, view = begin_apart(self.env, learner.networks, env_keys)
            store = self.learner.new_store(learner.networks, view, self.role, layout)
            return Member(carry, learner, store, jnp.zeros(()), jnp.zeros(()))

        return PopulationState(jax.vmap(member)(layout.split(MEMBER, self.copies).keys(key)))

    def timetable(self, clock: Clock) -> tuple[Any, Any, Any]:
        every = self.method.meet_every
        meets = (clock.steps + clock.round_steps) // every > clock.steps // every
        return *self.learner.timetable(clock), meets

    def advance(
        self, state: PopulationState, tick: Any, key: Array, layout: Layout
    ) -> tuple[PopulationState, Ending]:
        (cues, learner_tick, meets), (key, meeting_key) = tick, jax.random.split(key)
        split = layout.split(MEMBER, self.copies)
        practise = functools.partial(self._practise, layout, cues, learner_tick)
        members, endings = jax.vmap(practise)(state.members, split.keys(key))
        members = lax.cond(meets, lambda: self._meet(members, split, meeting_key), lambda: members)
        return PopulationState(members), jax.tree.map(jnp.transpose, split.gather(endings))

    def teams(self, state: PopulationState) -> tuple[Team, ...]:
        networks, numbers = state.members.learner.networks, tuple(range(self.copies))
        return (Team(networks, numbers, self.role_name, self.role, self.learner),)

    def adopt(self, state: PopulationState, teams: Sequence[Team]) -> PopulationState:
        learners = self.learner.adopt(state.members.learner, teams[0].networks)
        return PopulationState(trees.replace(state.members, learner=learners))

    def metrics(self, state: PopulationState, history: Sequence[Row]) -> Row:
        record, learners = state.members.carry.record, state.members.learner
        row = episode_row(record.returns.mean((1, 2)), [record], self.copies)
        return row | loss_row([learners], [range(self.copies)]) | {"learning_rates": learners.rate}

    def _practise(
        self, layout: Layout, cues: Any, tick: Any, member: Member, key: Array
    ) -> tuple[Member, Ending]:
        """One member's round, and the episodes that it ended, as `[envs, time]`."""
        envs, (play_key, learn_key) = layout.split(BATCH, self.learner.envs), jax.random.split(key)
        carry, steps = practise_apart(
            self.env, self.learner, member.learner.networks, cues, member.carry, envs.keys(play_key)
        )
        learner, store = self.learner.learn(
            member.learner, member.store, steps.roles[self.role_name], tick, learn_key, layout
        )
        ending = envs.gather(Ending(steps.ending.length, steps.ending.returns[..., 0]))
        earned = member.earned + ending.returns.sum(where=ending.length > 0)
        episodes = member.episodes + jnp.sum(ending.length > 0)
        return Member(carry, learner, store, earned, episodes), ending

    def _meet(self, members: Member, split: Split, key: Array) -> Member:
        everyone, returns = split.gather((members.learner, members.earned / members.episodes))
        learners, zeros = self.method.meet(everyone, returns, key), jnp.zeros(split.local)
        return trees.replace(members, learner=split.mine(learners), earned=zeros, episodes=zeros)
