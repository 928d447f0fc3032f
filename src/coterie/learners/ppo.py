"""Proximal policy optimisation (Schulman et al., 2017), with or without memory."""

import functools
from typing import Annotated, Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from pydantic import model_validator

from coterie.core import trees
from coterie.core.clock import Clock
from coterie.core.env import Env, Role, View
from coterie.core.errors import UserError
from coterie.core.layout import BATCH, Layout, Split, Work, per
from coterie.core.options import Count, Fraction, NonNegative, Number, Positive, Widths
from coterie.core.rollout import Experience
from coterie.core.spaces import Box, Discrete, MultiDiscrete
from coterie.learners.base import SECONDS_PER_MULTIPLICATION, Learner, LearnerState, Networks
from coterie.learners.descent import Terms, descend, shares
from coterie.learners.ppo_batch import Batch, Critic, Memories, assess, shuffled
from coterie.nets.heads import CategoricalHead, GaussianHead, Head
from coterie.nets.layers import Activation, Network
from coterie.nets.normaliser import Normaliser, weighted_moments
from coterie.nets.policy import ActorNetwork, NetworkPolicy

LARGEST_ROLLOUT = 2**24


class Recollection(eqx.Module):
    """Both networks' memories at the start of the next rollout, `[envs, agents]`."""

    memories: Annotated[Memories, per(BATCH, episodic=True)]


class PPO(Learner):
    """Proximal policy optimisation, for any action space."""

    hidden: Widths = (64, 64)
    """Widths of the hidden layers, of actor and critic alike. They share no weights."""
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
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 and still be rewarded."""
    schedule_clip: bool = False
    """Let `clip` fall along with the learning rate."""
    entropy_coeff: NonNegative = 0.0
    """Weight of the entropy bonus."""
    value_coeff: NonNegative = 0.5
    """Weight of the critic's squared error."""
    max_grad_norm: Positive | None = 0.5
    """Largest norm of a gradient."""
    initial_log_std: Number = 0.0
    """Log standard deviation of continuous actions at first."""

    terms = ("actor", "critic", "entropy", "kl", "clipped", "gradient", "explained_variance")
    round_options = ("envs", "rollout_steps")

    @model_validator(mode="after")
    def _sequences_fill_the_rollout(self) -> Self:
        if not self.lstm and self.sequence_length != PPO.model_fields["sequence_length"].default:
            raise ValueError("sequence_length does nothing without an LSTM. Set lstm, or drop it")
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
        def create(outputs: int, gain: float, key: Array) -> Network:
            return self.network(
                role,
                outputs,
                key=key,
                activation=self.activation,
                lstm=self.lstm,
                output_gain=gain,
            )

        head: Head
        if isinstance(role.action, Discrete | MultiDiscrete):
            head = CategoricalHead(role.action)
        else:
            assert isinstance(role.action, Box)
            head = GaussianHead(jnp.zeros(role.action.shape) + self.initial_log_std)
        actor_key, critic_key = jax.random.split(key)
        actor = ActorNetwork(create(role.action.width, 0.01, actor_key), head)
        encoder = self.encoder(role)
        critic = Critic(create(1, 1.0, critic_key), Normaliser.identity())
        return Networks(NetworkPolicy(encoder, actor, role.action), critic)

    def trained_parts(self, networks: Networks) -> dict[str, Any]:
        return {"both": _actor_and_critic(networks)}

    def work(self, env: Env, role: Role) -> Work:
        forward = self.forward_cost(role, role.action.width)
        if self.lstm:
            forward += 4 * self.lstm * (self.lstm + (role.observation.width, *self.hidden)[-1])
        passes = self.rollout_steps * self.envs * role.agents * (6 * self.epochs + 4)
        return Work(
            envs=self.envs,
            env_seconds=self.rollout_steps * env.step_seconds,
            learn_seconds=passes * forward * SECONDS_PER_MULTIPLICATION,
            batch_exchanges=1 + self.epochs * self.minibatches,
            widest_layer=max(self.hidden, default=0),
            update_rows=self.rollout_steps * self.envs * role.agents // self.minibatches,
        )

    def timetable(self, clock: Clock) -> tuple[None, Any]:
        return None, self.rate_scale(clock)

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
        tick: Array,
        key: Array,
        layout: Layout,
    ) -> tuple[LearnerState, Recollection]:
        batch, store = self.assess(state.networks, store, experience, layout)
        return self.update(state, batch, tick, key, layout), store

    def assess(
        self, networks: Networks, store: Recollection, experience: Experience, layout: Layout
    ) -> tuple[Batch, Recollection]:
        """The whole rollout with its advantages and weights, which a method may then change."""

        def one_agent(memories: Memories, steps: Experience) -> tuple[Batch, Memories]:
            return assess(networks, memories, steps, self.span, self.gamma, self.gae_lambda)

        batch, memories = jax.vmap(jax.vmap(one_agent, (0, 1)))(store.memories, experience)
        batch = layout.split(BATCH, self.envs).gather(batch)  # [envs, agents, sequences, span]
        return trees.merge_axes(batch, 3), Recollection(memories)

    def update(
        self, state: LearnerState, batch: Batch, rate_scale: Array, key: Array, layout: Layout
    ) -> LearnerState:
        """Several passes over `batch`. The observation statistics move only afterwards."""
        weight, policy, critic = batch.weight.ravel(), state.networks.policy, state.networks.critic
        features = trees.merge_axes(batch.inputs, 2)
        centre, variance = weighted_moments(batch.advantage.ravel(), weight)
        explained = 1 - variance / (weighted_moments(batch.target.ravel(), weight)[1] + 1e-8)
        if self.normalise_advantages:
            batch = trees.replace(
                batch, advantage=(batch.advantage - centre) / (variance**0.5 + 1e-8)
            )
        if self.normalise_values:
            critic = Critic(critic.network, critic.scale.updated(batch.target.ravel(), weight))
        batch = trees.replace(
            batch,
            inputs=policy.encoder.standardised(batch.inputs),
            target=critic.scale(batch.target),
        )
        rows = layout.split(BATCH, len(batch.weight) // self.minibatches)

        def improve(state: LearnerState, chosen: Array) -> tuple[LearnerState, None]:
            weight = rows.mine(shares(batch.weight[chosen])) * rows.real()[:, None]
            minibatch = trees.replace(trees.take(batch, rows.mine(chosen)), weight=weight)
            return self._descend(state, minibatch, rate_scale, rows), None

        orders = shuffled(len(batch.weight), self.epochs, key).reshape(-1, rows.count)
        state = trees.replace(state, networks=Networks(policy, critic))
        state = lax.scan(improve, state, orders)[0].logged({"explained_variance": explained})
        encoder = policy.encoder.updated(features, weight)
        return eqx.tree_at(lambda s: s.networks.policy.encoder, state, encoder)

    def _descend(
        self, state: LearnerState, batch: Batch, rate_scale: Array, rows: Split
    ) -> LearnerState:
        if not self.lstm:  # one long sequence; an axis of length 1 would cost transposes
            batch = trees.merge_axes(batch, 2)
        clip = self.clip * rate_scale if self.schedule_clip else self.clip

        def loss(weights: tuple[ActorNetwork, Network]) -> tuple[Array, Terms]:
            terms_of = functools.partial(self._terms, *weights, clip)
            each = (jax.vmap(terms_of) if self.lstm else terms_of)(batch)
            means = jnp.stack([value.ravel() for value in each.values()]) @ batch.weight.ravel()
            terms = dict(zip(each, means, strict=True))
            total = terms["actor"] + self.value_coeff * terms["critic"]
            if self.entropy_coeff:
                total -= self.entropy_coeff * terms["entropy"]
            return total, terms

        weights, moments, terms = descend(
            loss,
            _actor_and_critic(state.networks),
            state.moments["both"],
            rate=state.rate * rate_scale,
            rows=rows,
            max_norm=self.max_grad_norm or jnp.inf,
            epsilon=1e-5,
        )
        networks = eqx.tree_at(_actor_and_critic, state.networks, weights)
        return trees.replace(state, networks=networks, moments={"both": moments}).logged(terms)

    def _terms(self, actor: ActorNetwork, critic: Network, clip: Any, steps: Batch) -> Terms:
        """For each step of one sequence, whose inputs are already standardised."""
        inputs, memories = steps.inputs, steps.memories
        _, features = actor.network.recall_sequence(memories.actor, inputs, steps.ended)
        choices = jax.vmap(actor.decide)(features, steps.mask)
        log_prob = jax.vmap(lambda choice, action: choice.log_prob(action))(choices, steps.action)
        _, features = critic.recall_sequence(memories.critic, inputs, steps.ended)
        log_ratio = jnp.where(steps.weight > 0, log_prob - steps.log_prob, 0.0)
        ratio = jnp.exp(log_ratio)
        bounded = jnp.clip(ratio, 1 - clip, 1 + clip)
        return {
            "actor": -jnp.minimum(ratio * steps.advantage, bounded * steps.advantage),
            "critic": (jax.vmap(critic.output)(features)[:, 0] - steps.target) ** 2,
            "entropy": jax.vmap(lambda choice: choice.entropy())(choices),
            "kl": ratio - 1 - log_ratio,
            "clipped": ratio != bounded,
        }


def _actor_and_critic(networks: Networks) -> tuple[ActorNetwork, Network]:
    return networks.policy.actor, networks.critic.network


def _nearest_divisors(whole: int, near: int) -> str:
    below = next(n for n in range(min(near, whole), 0, -1) if whole % n == 0)
    above = next((n for n in range(near, whole + 1) if whole % n == 0), None)
    return f"{below} or {above}" if above else str(below)
