"""What DQN, SAC and TD3 share: warm-up, replay, and the loop of updates."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from pydantic import Field, model_validator

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role, View
from coterie.core.errors import UserError
from coterie.core.layout import BATCH, Layout, Split, Work
from coterie.core.options import Count, Fraction, Steps, Whole
from coterie.core.rollout import Experience
from coterie.learners.base import SECONDS_PER_MULTIPLICATION, Learner, LearnerState, Networks
from coterie.learners.descent import shares
from coterie.learners.replay import Replay, Ring, Sample

LARGEST_REPLAY = 10**9  # rows are counted in 32 bits


class Cue(eqx.Module):
    """How to explore on one step."""

    warming_up: Array
    epsilon: Array


class UpdateTick(eqx.Module):
    rate_scale: Array
    target_rate: Array
    moves_actor: Array


class Tick(eqx.Module):
    updates: Array  # how many this round: none during warm-up
    each: UpdateTick  # [gradient_steps]


class OffPolicyLearner(Learner):
    batch_size: Count = 100
    """Samples in each update."""
    replay_size: Steps = 1_000_000
    """Steps that the replay buffer holds."""
    learning_starts: Annotated[Whole, Field(ge=0, le=10**15)] = 1000
    """Steps of uniformly random actions, without updates, at the start."""
    train_freq: Annotated[Count, Field(le=100_000)] = 1
    """Steps of each environment between two bursts of updates."""
    gradient_steps: Annotated[Count, Field(le=100_000)] = 1
    """Updates in each burst."""
    tau: Annotated[Fraction, Field(gt=0)] = 0.005
    """Share of the way that target networks move at each of their steps."""
    layer_norm: bool = False
    """Standardise the critic's hidden layers, which steadies high learning rates."""

    round_options = ("envs", "train_freq", "learning_starts")
    explores_by_sampling: ClassVar[bool] = False  # else by `perturb` or `epsilon`
    update_exchanges: ClassVar[float] = 3

    @model_validator(mode="after")
    def _replay_is_possible(self) -> Self:
        if self.replay_size > LARGEST_REPLAY:
            raise ValueError(
                f"replay_size={self.replay_size} is a buffer too large to hold in memory; "
                f"the limit is {LARGEST_REPLAY:,} steps"
            )
        return self

    @abstractmethod
    def action_value(self, networks: Networks, observation: Any, action: Array) -> Array:
        """Q(s, a), for an action in the environment's units."""

    @abstractmethod
    def update(
        self,
        state: LearnerState,
        batch: Sample,
        weight: Array,
        tick: UpdateTick,
        key: Array,
        rows: Split,
    ) -> LearnerState:
        """One gradient step on this device's `rows`. Over all devices, `weight` sums to 1."""

    @abstractmethod
    def multiplications(self, role: Role) -> float:
        """For each sample of an update."""

    def perturb(self, networks: Networks, action: Array, key: Array) -> Array:
        """`action` with the noise that this learner adds to whatever it executes."""
        return action

    def epsilon(self, clock: Clock) -> np.ndarray:
        return np.zeros_like(clock.progress)

    def update_ticks(self, clock: Clock) -> tuple[Any, Any]:
        """Each update's target rate and whether it moves the actor, as `[rounds, updates]`."""
        return self.tau, True

    def noise_key(self, step_key: Array, round_key: Array) -> Array:
        """The key with which the policy samples on one step."""
        return step_key

    def state_values(self, networks: Networks, views: View, key: Array) -> Array:
        """V(s) for a batch: Q(s, a) for the action that the policy means to take."""

        def value(view: View, own_key: Array) -> Array:
            action = self.intend(networks, view, own_key, key)
            return self.action_value(networks, view.observation, action)

        return jax.vmap(value)(views, jax.random.split(key, len(views.active)))

    def intend(self, networks: Networks, view: View, key: Array, round_key: Array) -> Array:
        """The policy's action before `explore`."""
        key, greedy = self.noise_key(key, round_key), not self.explores_by_sampling
        return networks.policy.act(None, view, key=key, greedy=greedy)[1]

    @property
    def round_length(self) -> int:
        return self.train_freq

    def check(self, env: Env, role: Role) -> None:
        super().check(env, role)
        if role.observation.plain != role.observation:
            raise UserError("env.frame=own needs learner.name=ppo. Set one or the other.")
        if env.turn_based:
            raise UserError("This environment is turn-based, which needs learner.name=ppo.")
        if self.replay_size < (fresh := self.envs * self.train_freq * role.agents):
            raise UserError(
                f"learner.replay_size={self.replay_size} is less than the {fresh} steps "
                "collected between updates (envs × train_freq × agents). Raise it."
            )

    def work(self, env: Env, role: Role) -> Work:
        samples = self.gradient_steps * self.batch_size
        return Work(
            envs=self.envs,
            env_seconds=self.train_freq * env.step_seconds,
            learn_seconds=samples * self.multiplications(role) * SECONDS_PER_MULTIPLICATION,
            batch_exchanges=1 + self.gradient_steps * self.update_exchanges,
            widest_layer=max(self.hidden, default=0),
        )

    def timetable(self, clock: Clock) -> tuple[Cue, Tick]:
        steps = clock.steps[:, None] + self.envs * np.arange(self.train_freq)
        cues: Any = np.broadcast_arrays(steps < self.learning_starts, self.epsilon(clock)[:, None])
        learning = clock.steps + clock.round_steps > self.learning_starts
        each = (self.rate_scale(clock)[:, None], *self.update_ticks(clock))
        shape = (len(clock.rounds), self.gradient_steps)
        updates: Any = learning * self.gradient_steps
        ticks: list[Any] = [np.broadcast_to(value, shape) for value in each]
        return Cue(*cues), Tick(updates, UpdateTick(*ticks))

    def new_store(
        self, networks: Networks, view: View, role: Role, layout: Layout, streams: int = 1
    ) -> Replay:
        no = jnp.array(False)
        blank = Sample.of(Experience(view, role.action.zeros(), jnp.zeros(()), view, no, no, no))
        blank = trees.replace(blank, reward=jnp.zeros(streams))
        return Replay.of(Ring.empty(blank, layout.split(BATCH, self.replay_size)))

    def behave(
        self, networks: Networks, memory: Any, view: View, cue: Cue, key: Array, round_key: Array
    ) -> tuple[Any, Array]:
        keys = jax.random.split(key, 4)
        action = self.intend(networks, view, keys[0], round_key)
        return None, self.explore(networks, action, view, cue, keys[1:])[0]

    def explore(
        self, networks: Networks, action: Array, view: View, cue: Cue, keys: Array
    ) -> tuple[Array, Array]:
        """The action to execute, and whether it is a random one instead of `action`."""
        random_key, coin_key, noise_key = keys
        random = cue.warming_up | (jax.random.uniform(coin_key) < cue.epsilon)
        uniform = networks.policy.action_space.sample(random_key, view.mask)
        return jnp.where(random, uniform, self.perturb(networks, action, noise_key)), random

    def learn(
        self,
        state: LearnerState,
        store: Replay,
        experience: Experience,
        tick: Tick,
        key: Array,
        layout: Layout,
    ) -> tuple[LearnerState, Replay]:
        fresh = trees.merge_axes(layout.split(BATCH, self.envs).gather(Sample.of(experience)), 3)
        state, store = self.remember(state, store, fresh, layout)
        keys = jax.random.split(key, (self.gradient_steps, 2))

        def update(index: Array, state: LearnerState) -> LearnerState:
            sample_key, update_key = keys[index]
            batch = self.recall(store, trees.take(fresh, 0), sample_key, layout)
            return self.improve(state, batch, trees.take(tick.each, index), update_key, layout)

        return lax.fori_loop(0, tick.updates, update, state), store

    def remember(
        self, state: LearnerState, store: Replay, fresh: Sample, layout: Layout
    ) -> tuple[LearnerState, Replay]:
        ring = store.ring.added(fresh, fresh.usable, layout.split(BATCH, self.replay_size))
        encoder = state.networks.policy.encoder
        features = jax.vmap(encoder.space.features)(fresh.observation)
        encoder = encoder.updated(features, fresh.usable * 1.0)
        return eqx.tree_at(lambda s: s.networks.policy.encoder, state, encoder), Replay.of(ring)

    def recall(self, store: Replay, example: Sample, key: Array, layout: Layout) -> Sample:
        places = store.ring.random_places(self.batch_size, key)
        return store.ring.read(places, example, layout.split(BATCH, self.replay_size))

    def improve(
        self,
        state: LearnerState,
        batch: Sample,
        tick: UpdateTick,
        key: Array,
        layout: Layout,
        **more: Any,
    ) -> LearnerState:
        """`update`, given the whole batch."""
        rows = layout.split(BATCH, self.batch_size)
        weight = rows.mine(shares(batch.usable * 1.0)) * rows.real()
        return self.update(state, rows.mine(batch), weight, tick, key, rows, **more)
