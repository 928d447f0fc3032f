"""Proximal policy optimisation (Schulman et al., 2017), with or without memory."""

import functools
from typing import Annotated, Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from pydantic import model_validator

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role, View
from coterie.core.errors import UserError
from coterie.core.layout import BATCH, Layout, Split, Work, per
from coterie.core.options import (
    Count,
    Fraction,
    Index,
    NonNegative,
    Number,
    Points,
    Positive,
    Widths,
)
from coterie.core.rollout import Experience
from coterie.core.spaces import Box, Discrete, MultiDiscrete
from coterie.learners.base import SECONDS_PER_MULTIPLICATION, Learner, LearnerState, Networks
from coterie.learners.descent import Terms, descend
from coterie.learners.ppo_batch import Batch, Critic, Memories, assess, dealt, tied
from coterie.nets.heads import CategoricalHead, GaussianHead, Head
from coterie.nets.layers import Activation, Network
from coterie.nets.normaliser import Normaliser, statistics
from coterie.nets.policy import ActorNetwork, NetworkPolicy

LARGEST_ROLLOUT = 2**24
_LONGEST_ONE_HOT = 64


class Recollection(eqx.Module):
    """Both networks' memories at the start of the next rollout, `[envs, agents]`."""

    memories: Annotated[Memories, per(BATCH, episodic=True)]


class Pace(eqx.Module):
    """What the timetable says about one rollout's updates."""

    rate_scale: Array
    entropy_coeff: Array


class PPO(Learner):
    """Proximal policy optimisation, for any action space."""

    hidden: Widths = (64, 64)
    """Widths of the hidden layers, of actor and critic alike."""
    critic_hidden: Widths | None = None
    """Other widths for the critic."""
    shared_layers: Index = 0
    """How many of the actor's first layers are the critic's too."""
    initialiser: Literal["orthogonal", "glorot"] = "orthogonal"
    """Whose variance the first weights have. With `orthogonal` the policy starts nearly uniform."""
    envs: Count = 16
    """Environments stepped side by side."""
    normalise_observations: bool = True
    """Standardise observations by running statistics, which are part of the policy."""
    normalise_values: bool = True
    """Let the critic predict returns standardised by running statistics."""
    normalise_advantages: bool = True
    """Standardise advantages over each rollout."""
    activation: Activation = "tanh"
    """Of the hidden layers."""
    lstm: Count | None = None
    """Width of an LSTM after the hidden layers."""
    lstm_norm: bool = False
    """Apply layer normalisation to the LSTM's input."""
    sequence_length: Count = 16
    """Steps through which an LSTM's gradients flow."""
    rollout_steps: Count = 128
    """Steps of each environment in a rollout."""
    epochs: Count = 4
    """Passes over each rollout."""
    minibatches: Count = 4
    """Updates in each pass."""
    gae_lambda: Fraction = 0.95
    """λ of generalised advantage estimation."""
    fragment_steps: Count | None = None
    """Steps after which advantages bootstrap in full. By default, the rollout's."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 and still be rewarded."""
    schedule_clip: bool = False
    """Let `clip` fall along with the learning rate."""
    entropy_coeff: NonNegative = 0.0
    """Weight of the entropy bonus."""
    early_entropy: NonNegative = 0.0
    """More weight at first, which falls to nothing over the horizon."""
    entropy_points: Points = ()
    """In its place, `[step, weight]` pairs, joined by straight lines."""
    rate_points: Points = ()
    """The same for the learning rate."""
    kl_coeff: NonNegative = 0.0
    """Weight at first of a penalty on the KL divergence."""
    kl_target: Positive = 0.01
    """That weight grows after a rollout with twice this divergence, and shrinks below half."""
    value_clip: Positive | None = None
    """How far a value may move in one rollout's updates and still be rewarded."""
    adam_epsilon: Positive = 1e-5
    """Added to the root of Adam's second moment."""
    value_coeff: NonNegative = 0.5
    """Weight of the critic's squared error."""
    max_grad_norm: Positive | None = 0.5
    """Largest norm of a gradient."""
    initial_log_std: Number = 0.0
    """Log standard deviation of continuous actions at first."""

    terms = ("actor", "critic", "entropy", "kl", "clipped", "gradient", "explained_variance")
    round_options = ("envs", "rollout_steps")

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.lstm and self.sequence_length != PPO.model_fields["sequence_length"].default:
            raise ValueError("sequence_length does nothing without an LSTM. Set lstm, or drop it")
        if self.lstm_norm and not self.lstm:
            raise ValueError("lstm_norm does nothing without an LSTM. Set lstm, or drop it")
        shared, critic = self.hidden[: self.shared_layers], self.critic_hidden or self.hidden
        if len(shared) < self.shared_layers or critic[: self.shared_layers] != shared:
            raise ValueError(
                f"shared_layers={self.shared_layers} needs hidden and critic_hidden to begin with "
                "that many equal widths"
            )
        if self.rollout_steps % self.span:
            raise ValueError(
                f"sequence_length={self.span} does not divide rollout_steps={self.rollout_steps}. "
                f"Try {_nearest_divisors(self.rollout_steps, self.span)}"
            )
        return self

    @property
    def span(self) -> int:
        """Steps that are shuffled as one piece."""
        return self.sequence_length if self.lstm else 1

    @property
    def round_length(self) -> int:
        return self.rollout_steps

    def check(self, env: Env, role: Role) -> None:
        super().check(env, role)
        continuous = any(isinstance(each.action, Box) for each in env.roles.values())
        if self.initial_log_std and not continuous:
            raise UserError("learner.initial_log_std does nothing with discrete actions. Drop it.")
        steps = self.envs * self.rollout_steps * role.agents
        if steps > LARGEST_ROLLOUT:
            raise UserError(
                f"learner.envs × rollout_steps × agents is {steps:,}; the limit is "
                f"{LARGEST_ROLLOUT:,}. Lower one of them."
            )
        if (pieces := steps // self.span) % self.minibatches:
            raise UserError(
                f"learner.minibatches={self.minibatches} does not divide the {pieces} "
                f"{'sequences' if self.lstm else 'steps'} in a rollout. "
                f"Try {_nearest_divisors(pieces, self.minibatches)}."
            )

    def networks(self, role: Role, key: Array) -> Networks:
        def create(outputs: int, gain: float, key: Array, hidden: Any = None) -> Network:
            return self.network(
                role,
                outputs,
                key=key,
                activation=self.activation,
                lstm=self.lstm,
                lstm_norm=self.lstm_norm,
                output_gain=gain,
                hidden=hidden,
                glorot=self.initialiser == "glorot",
            )

        head: Head
        if isinstance(role.action, Discrete | MultiDiscrete):
            head = CategoricalHead(role.action)
        else:
            assert isinstance(role.action, Box)
            head = GaussianHead(jnp.zeros(role.action.shape) + self.initial_log_std)
        actor_key, critic_key = jax.random.split(key)
        actor = ActorNetwork(create(role.action.width, 0.01, actor_key), head)
        encoder = trees.replace(self.encoder(role), by_index=self._looks_up(role))
        own = create(1, 1.0, critic_key, self.critic_hidden)
        if self.shared_layers:
            own = trees.replace(own, layers=own.layers[self.shared_layers :], stem=None)
        critic = Critic(own, Normaliser.identity())
        return Networks(NetworkPolicy(encoder, actor, role.action), critic)

    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        return {"both": actor_and_critic(networks)}

    def start(self, networks: Networks) -> LearnerState:
        penalty = jnp.float32(self.kl_coeff) if self.kl_coeff else None
        return trees.replace(super().start(networks), penalty=penalty)

    def work(self, env: Env, role: Role) -> Work:
        read = Role(Discrete(1), role.action) if self._looks_up(role) else role
        forward = self.forward_cost(read, role.action.width)
        if self.lstm:
            forward += 4 * self.lstm * (self.lstm + (role.observation.width, *self.hidden)[-1])
        passes = self.rollout_steps * self.envs * role.agents * (6 * self.epochs + 4)
        return Work(
            envs=self.envs,
            env_seconds=self.rollout_steps * env.step_seconds,
            learn_seconds=passes * forward * SECONDS_PER_MULTIPLICATION,
            batch_exchanges=4 + self.epochs * self.minibatches,
            widest_layer=max(self.hidden, default=0),
            update_rows=self.rollout_steps * self.envs * role.agents // self.minibatches,
        )

    def timetable(self, clock: Clock) -> tuple[None, Pace]:
        def along(points: Any, otherwise: float) -> Any:
            return np.interp(clock.steps, *np.transpose(points or [(0, otherwise)]))

        rate = along(self.rate_points, self.learning_rate) / self.learning_rate
        entropy = along(self.entropy_points, self.entropy_coeff)
        return None, Pace(
            rate * self.rate_scale(clock), entropy + self.early_entropy * (1 - clock.progress)
        )

    def new_store(
        self, networks: Networks, view: View | None, role: Role, layout: Layout
    ) -> Recollection:
        blank = Memories(networks.policy.blank_memory(), networks.critic.network.blank_memory())
        return Recollection(trees.repeat(blank, layout.split(BATCH, self.envs).local, role.agents))

    def behave(
        self, networks: Networks, memory: Any, view: View, cue: Any, key: Array, round_key: Array
    ) -> tuple[Any, Array]:
        return networks.policy.act(memory, view, key=key)

    def learn(
        self,
        state: LearnerState,
        store: Recollection,
        experience: Experience,
        tick: Pace,
        key: Array,
        layout: Layout,
    ) -> tuple[LearnerState, Recollection]:
        batch, store = self.assess(state.networks, store, experience, layout)
        return self.update(state, self.standardised(batch, layout), tick, key, layout), store

    def assess(
        self, networks: Networks, store: Recollection, experience: Experience, layout: Layout
    ) -> tuple[Batch, Recollection]:
        """This device's steps with their advantages and weights, which a method may then change."""
        critic = tied(networks.critic.network, networks.policy.actor.network, self.shared_layers)
        networks = trees.replace(networks, critic=Critic(critic, networks.critic.scale))
        within = (
            np.arange(1, self.rollout_steps + 1) % (self.fragment_steps or self.rollout_steps) > 0
        )

        def one_agent(memories: Memories, steps: Experience) -> tuple[Batch, Memories]:
            traces = np.float32(self.gae_lambda * within)
            return assess(networks, memories, steps, self.span, self.gamma, traces)

        batch, memories = jax.vmap(jax.vmap(one_agent, (0, 1)))(store.memories, experience)
        real = layout.split(BATCH, self.envs).real().reshape(-1, 1, 1, 1)
        batch = trees.replace(batch, weight=batch.weight * real)  # [envs, agents, sequences, span]
        return trees.merge_axes(batch, 3), Recollection(memories)

    def standardised(self, batch: Batch, layout: Layout) -> Batch:
        if not self.normalise_advantages:
            return batch
        envs = layout.split(BATCH, self.envs)
        found = statistics(batch.advantage.ravel(), batch.weight.ravel(), envs)
        advantage = (batch.advantage - found.mean) / (found.variance**0.5 + 1e-8)
        return trees.replace(batch, advantage=advantage)

    def update(
        self, state: LearnerState, batch: Batch, pace: Pace, key: Array, layout: Layout
    ) -> LearnerState:
        """Several passes over `batch`. The observation statistics move only afterwards."""
        weight, policy, critic = batch.weight.ravel(), state.networks.policy, state.networks.critic
        envs, features = layout.split(BATCH, self.envs), trees.merge_axes(batch.inputs, 2)
        targets = statistics(batch.target.ravel(), weight, envs)
        errors = statistics((batch.target - batch.value).ravel(), weight, envs)
        explained = 1 - errors.variance / (targets.variance + 1e-8)
        if self.normalise_values:
            critic = Critic(critic.network, critic.scale.merged(targets))
        batch = trees.replace(
            batch,
            inputs=policy.encoder.standardised(batch.inputs),
            target=critic.scale(batch.target),
            value=critic.scale(batch.value) if self.value_clip else None,
        )
        hands = dealt(envs, len(batch.weight) // envs.local, self.epochs, self.minibatches, key)
        weights = batch.weight[hands] * (hands >= 0)[..., None]
        shares = weights / jnp.maximum(envs.sum(weights.sum((1, 2), keepdims=True)), 1e-8)

        def improve(state: LearnerState, hand: tuple[Array, Array]) -> tuple[LearnerState, Array]:
            minibatch = trees.replace(trees.take(batch, hand[0]), weight=hand[1])
            return self._descend(state, minibatch, pace, envs)

        state = trees.replace(state, networks=Networks(policy, critic))
        state, divergences = lax.scan(improve, state, (hands, shares))
        state = state.logged({"explained_variance": explained})
        if state.penalty is not None:
            share = divergences[-self.minibatches :].mean() / self.kl_target
            factor = jnp.where(share > 2, 1.5, jnp.where(share < 0.5, 0.5, 1.0))
            state = trees.replace(state, penalty=state.penalty * factor)
        encoder = policy.encoder.updated(features, weight, envs)
        return eqx.tree_at(lambda s: s.networks.policy.encoder, state, encoder)

    def _looks_up(self, role: Role) -> bool:
        """Whether the first layer reads one row of its weights, in place of a product."""
        long = isinstance(role.observation, Discrete) and role.observation.size > _LONGEST_ONE_HOT
        return long and not (self.normalise_observations or self.lstm)

    def _descend(
        self, state: LearnerState, batch: Batch, pace: Pace, rows: Split
    ) -> tuple[LearnerState, Array]:
        if not self.lstm:  # one long sequence; an axis of length 1 would cost transposes
            batch = trees.merge_axes(batch, 2)
        clip = self.clip * pace.rate_scale if self.schedule_clip else self.clip
        reach = self.value_clip and self.value_clip / state.networks.critic.scale.spread

        def loss(weights: tuple[ActorNetwork, Network]) -> tuple[Array, Terms]:
            terms_of = functools.partial(self._terms, *weights, clip, reach)
            each = (jax.vmap(terms_of) if self.lstm else terms_of)(batch)
            means = jnp.stack([value.ravel() for value in each.values()]) @ batch.weight.ravel()
            terms = dict(zip(each, means, strict=True))
            total = terms["actor"] + self.value_coeff * terms["critic"]
            if self.entropy_coeff or self.entropy_points or self.early_entropy:
                total -= pace.entropy_coeff * terms["entropy"]
            if state.penalty is not None:
                total += state.penalty * terms["kl"]
            return total, terms

        weights, moments, terms = descend(
            loss,
            actor_and_critic(state.networks),
            state.moments["both"],
            rate=state.rate * pace.rate_scale,
            rows=rows,
            max_norm=self.max_grad_norm or jnp.inf,
            epsilon=self.adam_epsilon,
        )
        networks = eqx.tree_at(actor_and_critic, state.networks, weights)
        state = trees.replace(state, networks=networks, moments={"both": moments})
        return state.logged(terms), terms["kl"]

    def _terms(
        self, actor: ActorNetwork, critic: Network, clip: Any, reach: Any, steps: Batch
    ) -> Terms:
        """For each step of one sequence, whose inputs are already standardised."""
        inputs, memories = steps.inputs, steps.memories
        _, features = actor.network.recall_sequence(memories.actor, inputs, steps.ended)
        choices = jax.vmap(actor.decide)(features, steps.mask)
        log_prob = jax.vmap(lambda choice, action: choice.log_prob(action))(choices, steps.action)
        critic = tied(critic, actor.network, self.shared_layers)
        _, features = critic.recall_sequence(memories.critic, inputs, steps.ended)
        value = jax.vmap(critic.output)(features)[:, 0]
        error = (value - steps.target) ** 2
        if steps.value is not None:
            held = steps.value + jnp.clip(value - steps.value, -reach, reach)
            error = jnp.maximum(error, (held - steps.target) ** 2)
        log_ratio = jnp.where(steps.weight > 0, log_prob - steps.log_prob, 0.0)
        ratio = jnp.exp(log_ratio)
        bounded = jnp.clip(ratio, 1 - clip, 1 + clip)
        return {
            "actor": -jnp.minimum(ratio * steps.advantage, bounded * steps.advantage),
            "critic": error,
            "entropy": jax.vmap(lambda choice: choice.entropy())(choices),
            "kl": ratio - 1 - log_ratio,
            "clipped": ratio != bounded,
        }


def actor_and_critic(networks: Networks) -> tuple[ActorNetwork, Network]:
    return networks.policy.actor, networks.critic.network


def _nearest_divisors(whole: int, near: int) -> str:
    below = next(n for n in range(min(near, whole), 0, -1) if whole % n == 0)
    above = next((n for n in range(near, whole + 1) if whole % n == 0), None)
    return f"{below} or {above}" if above else str(below)
