"""One PPO iteration of a planner, and of agents who partly oppose it."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import Env
from coterie.core.layout import BATCH, Layout
from coterie.core.rollout import Ending
from coterie.learners.base import LearnerState, Networks
from coterie.learners.ppo import PPO
from coterie.learners.ppo_batch import Batch
from coterie.methods.robust.rules import mixed_advantage
from coterie.methods.seating import by_member, member_keys
from coterie.methods.solo import Solo, SoloState, SoloTrainer


class Opposition(SoloTrainer):
    """`solo`, but for the agents' advantages and for who supplies the data."""

    def __init__(
        self,
        options: Solo,
        env: Env,
        learners: dict[str, PPO],
        planner: str,
        places: Mapping[str, np.ndarray],
        adversarial: bool,
    ) -> None:
        self.ppo, self.planner, self.places, self.adversarial = (
            learners,
            planner,
            places,
            adversarial,
        )
        self.fixed_planner = planner in options.frozen
        if adversarial:  # agents need the critic even of a frozen planner
            options = options.model_copy(update={"frozen": ()})
        sampled = {name: len(own) for name, own in places.items() if options.share}
        super().__init__(options, env, dict(learners), sampled)

    def iterate(
        self,
        state: SoloState,
        snapshot: Mapping[str, Networks],
        multipliers: Mapping[str, Array],
        tick: Any,
        key: Array,
        layout: Layout,
    ) -> tuple[SoloState, Ending]:
        (cues, ticks), (play_key, learn_key) = tick, jax.random.split(key)
        acting = {
            name: self._acting(name, x.networks, snapshot[name])
            for name, x in state.learners.items()
        }
        carry, steps = self.collect(acting, state.carry, cues, play_key, layout)
        learners, stores, batches = dict(state.learners), dict(state.stores), {}
        for name in self._learning():
            experience = steps.roles[name]
            if self._is_sampled(name):
                experience = trees.take(experience, np.s_[:, :, self.places[name]])
            assess = trees.stacked(
                functools.partial(self.ppo[name].assess, layout=layout), (0, 0, 2)
            )
            batch, stores[name] = assess(
                learners[name].networks,
                stores[name],
                by_member(experience, len(self.members[name]), axis=2),
            )
            batches[name] = jax.vmap(self.ppo[name].standardised, (0, None))(batch, layout)
        for name, batch in batches.items():
            if self.adversarial and name != self.planner:
                batch = self._mixed(batch, batches[self.planner], multipliers[name], layout)
            update = trees.stacked(
                functools.partial(self.ppo[name].update, layout=layout), (0, 0, None, 0)
            )
            keys = member_keys(learn_key, self.members[name])
            learners[name] = update(learners[name], batch, ticks[name], keys)
        if self.fixed_planner:
            learners[self.planner] = _with_policy(learners[self.planner], snapshot[self.planner])
        return self.assembled(carry, learners, stores, layout), self.endings(steps, layout)

    def _mixed(self, batch: Batch, planners: Batch, multipliers: Array, layout: Layout) -> Batch:
        members, time = len(batch.advantage), self.pace.round_length
        envs = layout.split(BATCH, self.pace.envs).local
        mixed = mixed_advantage(
            batch.advantage.reshape(members, envs, -1, time),
            planners.advantage.reshape(envs, 1, time),
            multipliers.reshape(members, 1, -1, 1),
        )
        return trees.replace(batch, advantage=mixed.reshape(batch.advantage.shape))

    def _is_sampled(self, name: str) -> bool:
        return name in self.places and len(self.places[name]) < self.env.roles[name].agents

    def _acting(self, name: str, live: Networks, snapshot: Networks) -> Networks:
        """Agents that supply no data play the round's snapshot."""
        if not self._is_sampled(name):
            return live
        supplies = jnp.asarray(np.isin(range(self.env.roles[name].agents), self.places[name]))
        return trees.select(supplies, live, snapshot)


def _with_policy(state: LearnerState, source: Networks) -> LearnerState:
    return trees.replace(state, networks=trees.replace(state.networks, policy=source.policy))
