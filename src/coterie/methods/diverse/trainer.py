"""Training skills: each is a SAC learner, and they meet only through their running averages."""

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
from coterie.core.env import Env
from coterie.core.layout import BATCH, MEMBER, Layout, Split, Work, per
from coterie.core.rollout import LONGEST_EPISODE, Carry, Ending, Gauge
from coterie.learners.base import LearnerState
from coterie.learners.descent import Moments, descend, typical_gradient, zero_moments
from coterie.learners.off_policy import Cue, Tick
from coterie.learners.replay import Replay, Sample
from coterie.learners.sac import SAC
from coterie.methods.apart import begin_apart, practise_apart
from coterie.methods.base import Trainer
from coterie.methods.diverse import objective
from coterie.methods.diverse.averages import Averages
from coterie.methods.diverse.options import DiverseOptions
from coterie.methods.rows import episode_row, loss_row
from coterie.methods.team import Team


class Skill(eqx.Module):
    carry: Annotated[Carry, per(BATCH)]
    learner: LearnerState
    replay: Replay  # a sample's `reward` is the task's, followed by the features


class DiverseState(eqx.Module):
    skills: Annotated[Skill, per(MEMBER)]
    averages: Averages  # [skills]
    logits: Array  # [skills]: μ, of the weight on the task
    moments: Moments
    rounds: Array


class DiverseTrainer(Trainer):
    sized_by = "method.skills, seeds, learner.hidden or the batch size"

    def __init__(self, options: DiverseOptions, env: Env, learner: SAC, features: Gauge) -> None:
        self.options, self.env, self.learner, self.features = options, env, learner, features
        ((self.role_name, self.role),) = env.roles.items()
        self.round_steps, self.copies = learner.envs * learner.train_freq, options.skills
        independent = options.reward == "none" or options.skills == 1
        self.streams = 1 if independent else 2
        self.shared_rows = 0 if independent else round(options.shared_replay * learner.batch_size)

    def work(self) -> list[Work]:
        work = self.learner.work(self.env, self.role)
        exchanges = 1 + self.learner.gradient_steps * bool(self.shared_rows)
        seconds = work.learn_seconds * (0.25 + 0.75 * self.streams)
        return [
            trees.replace(
                work, members=self.copies, member_exchanges=exchanges, learn_seconds=seconds
            )
        ]

    def init(self, key: Array, layout: Layout) -> DiverseState:
        def skill(key: Array) -> Skill:
            env_key, weight_key = jax.random.split(key)
            env_keys = layout.split(BATCH, self.learner.envs).keys(env_key)
            networks = self.learner.networks(self.role, weight_key, self.streams)
            carry, view = begin_apart(self.env, networks, env_keys)
            replay = self.learner.new_store(
                networks, view, self.role, layout, 1 + self.features.size
            )
            return Skill(carry, self.learner.start(networks), replay)

        skills, logits = jax.vmap(skill)(self._split(layout).keys(key)), jnp.zeros(self.copies)
        averages = trees.repeat(Averages.zero(self.features.size), self.copies)
        return DiverseState(skills, averages, logits, zero_moments(logits), jnp.int32(0))

    def timetable(self, clock: Clock) -> tuple[Cue, Tick]:
        return self.learner.timetable(clock)

    def advance(
        self, state: DiverseState, tick: tuple[Cue, Tick], key: Array, layout: Layout
    ) -> tuple[DiverseState, Ending]:
        split, (play_key, learn_key) = self._split(layout), jax.random.split(key)
        collect = functools.partial(self._collect, tick[0], layout)
        skills, averages, ending, example = jax.vmap(collect)(
            state.skills, split.mine(state.averages), split.keys(play_key)
        )
        skills = self._learn(state, skills, trees.take(example, 0), tick[1], learn_key, layout)
        logits, moments = self._steer(state, tick[1])
        averages, ending = split.gather((averages, ending))
        state = DiverseState(skills, averages, logits, moments, state.rounds + 1)
        return state, Ending(ending.length.T, ending.returns[..., 0].T)

    def _collect(
        self, cues: Cue, layout: Layout, skill: Skill, averages: Averages, key: Array
    ) -> tuple[Skill, Averages, Ending, Sample]:
        """One skill's round of steps. Also gives one of them, as an example of its replay."""
        learner, envs = self.learner, layout.split(BATCH, self.learner.envs)
        carry, steps = practise_apart(
            self.env, learner, skill.learner.networks, cues, skill.carry, envs.keys(key)
        )
        fresh = Sample.of(steps.roles[self.role_name])
        features = jax.vmap(jax.vmap(self.features.read))(steps)[:, :, None]
        usable = fresh.usable & jnp.isfinite(features).all(-1)
        streams = trees.select(usable, jnp.concatenate([fresh.reward, features], -1), 0.0)
        fresh = trees.replace(fresh, reward=streams, usable=usable)
        fresh, ending = envs.gather((fresh, Ending(steps.ending.length, steps.ending.returns)))
        fresh = trees.merge_axes(fresh, 3)
        decays = (self.options.value_decay, self.options.feature_decay)
        averages = averages.updated(fresh.reward, fresh.usable, ending.length, decays)
        skill = Skill(carry, *learner.remember(skill.learner, skill.replay, fresh, layout))
        return skill, averages, ending, trees.take(fresh, 0)

    def _learn(
        self,
        state: DiverseState,
        skills: Skill,
        example: Sample,
        tick: Tick,
        key: Array,
        layout: Layout,
    ) -> Skill:
        split, learner = self._split(layout), self.learner
        weights = split.mine(objective.task_weights(state.logits))
        pushes = split.mine(self._pushes(state.averages.features))
        bar = objective.bar(state.averages.reward[0], self.options.optimality_ratio)

        def improve(
            tick: Any, own: LearnerState, batch: Sample, push: Any, weight: Array, key: Array
        ) -> LearnerState:
            origin, direction = push
            task, diversity = batch.reward[:, 0], (batch.reward[:, 1:] - origin) @ direction
            if self.options.earned:
                diversity *= jnp.clip(objective.ratio(task, bar), 0.0, 1.0)
            rewards = jnp.stack([task, diversity], 1)
            rewards = self.options.reward_scale * rewards[:, : self.streams]
            mix = jnp.stack([weight, 1 - weight]) if self.streams == 2 else 1.0
            batch = trees.replace(batch, reward=rewards)
            return learner.improve(own, batch, tick, key, layout, mix=mix)

        def update(index: Array, learners: LearnerState) -> LearnerState:
            sample_key, update_key = jax.random.split(jax.random.fold_in(key, index))
            recall = jax.vmap(lambda replay, key: learner.recall(replay, example, key, layout))
            batches = self._dealt(recall(skills.replay, split.keys(sample_key)), split, sample_key)
            return jax.vmap(functools.partial(improve, trees.take(tick.each, index)))(
                learners, batches, pushes, weights, split.keys(update_key)
            )

        return trees.replace(skills, learner=lax.fori_loop(0, tick.updates, update, skills.learner))

    def _pushes(self, means: Array) -> tuple[Array, Array]:
        """For each skill, a step's diversity reward is (its features - the first) · the second."""
        options, nearest = self.options, objective.neighbours(means)
        directions = objective.direction(options.reward, *nearest, options.rest_distance)
        return means * options.centre, directions

    def _dealt(self, batches: Sample, split: Split, key: Array) -> Sample:
        """The first rows of all skills' batches, passed round so that each gets some of each."""
        if not self.shared_rows:
            return batches
        pool = split.gather(trees.take(batches, np.s_[:, : self.shared_rows]))
        rows, turn = jnp.arange(self.shared_rows), jax.random.randint(key, (), 0, self.copies)
        dealt = trees.take(pool, ((split.indices()[:, None] + rows + turn) % self.copies, rows))
        return jax.tree.map(lambda own, new: own.at[:, : self.shared_rows].set(new), batches, dealt)

    def _steer(self, state: DiverseState, tick: Tick) -> tuple[Array, Moments]:
        options, values = self.options, self._values(state)
        logits, moments, _ = descend(
            lambda logits: (
                objective.multiplier_loss(logits, values, options.optimality_ratio),
                {},
            ),
            state.logits,
            state.moments,
            rate=options.multiplier_rate * tick.each.rate_scale[0],
            rows=Split(1),
        )
        logits = jnp.clip(logits, -options.multiplier_limit, options.multiplier_limit)
        moves = (tick.updates > 0) & (self.streams == 2)
        return trees.select(moves, (logits, moments), (state.logits, state.moments))

    def _values(self, state: DiverseState) -> Array:
        return state.averages.value(self.env.time_limit or LONGEST_EPISODE)

    def _split(self, layout: Layout) -> Split:
        return layout.split(MEMBER, self.copies)

    def teams(self, state: DiverseState) -> tuple[Team, ...]:
        networks, members = state.skills.learner.networks, tuple(range(self.copies))
        return (Team(networks, members, self.role_name, self.role, self.learner),)

    def adopt(self, state: DiverseState, teams: Sequence[Team]) -> DiverseState:
        learners = self.learner.adopt(state.skills.learner, teams[0].networks)
        return trees.replace(state, skills=trees.replace(state.skills, learner=learners))

    def metrics(self, state: DiverseState, history: Sequence[Row]) -> Row:
        record, learners = state.skills.carry.record, state.skills.learner
        return {
            **episode_row(record.returns.mean((1, 2)), [record], self.copies),
            **loss_row([learners], [range(self.copies)]),
            "loss/gradient": typical_gradient(learners.moments["critic"]),
            "iteration": state.rounds,
            "values": self._values(state),
            "mean_features": state.averages.features,
            "logits": state.logits,
        }
